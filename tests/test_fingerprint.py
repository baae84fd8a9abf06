"""An edit changes the hash of exactly the plug-ins that it can sway."""

import sys

import pytest
from plans import forget_code, plan_of, receipts, stale

from refgames.jobs import fingerprint
from refgames.jobs.reach import reach
from refgames.runtime.errors import UserError

FILES = {
    "lab.py": '''
"""A lab's code."""
import importlib
import numpy as np
import tools
import kit.deep
from kit import wide
from refgames.metrics import topsim

WIDTH = 1
TABLE = {}
TABLE["size"] = 2

def register(function):
    TABLE[function.__name__] = function

@register
def registered():
    return 3

class Part:
    """A part."""
    size = WIDTH

def agents():
    from late import value
    metric = vars(Part)
    return Part(), tools.build(), kit.deep.SIZE, wide.SIZE, TABLE, importlib.import_module("named")

def metric():
    return topsim, tools.score(), 4

if __name__ == "__main__":
    print(5)
''',
    "tools.py": "def build(): return 6\ndef score(): return 7\n",
    "late.py": "value = 8",
    "named.py": "value = 9",
    "kit/__init__.py": "print(abs(10), 'of all')",
    "kit/deep.py": "from .settings import SIZE",
    "kit/settings.py": "SIZE = 11",
    "kit/wide/__init__.py": "from ..starred import *",
    "kit/starred.py": "SIZE = 12",
    "kit/unused.py": "SIZE = 13",
}


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_text(text)
    forget_code()
    yield tmp_path
    forget_code()


def swayed(folder, file, old, new, references=("lab:agents", "lab:metric")):
    before = {name: fingerprint.code_hashes((name,)) for name in references}
    text = (folder / file).read_text()
    assert old in text
    (folder / file).write_text(text.replace(old, new))
    forget_code()
    return " ".join(name.partition(":")[2] for name in references if fingerprint.code_hashes((name,)) != before[name])


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("lab.py", "WIDTH = 1", "WIDTH = 0", "agents"),
        ("lab.py", ", 4", ", 0", "metric"),
        ("lab.py", "def metric():\n    return", "from math import e\ndef metric():\n    return e,", "metric"),
        ("lab.py", "= 2", "= 0", "agents metric"),
        ("lab.py", "return 3", "return 0", "agents metric"),
        ("lab.py", "print(5)", "print(0)", ""),
        ("lab.py", '"""A part."""', '"""Other words."""  # and a remark', ""),
        ("lab.py", "WIDTH = 1", "WIDTH = 1\ndef another(): pass", ""),
        ("lab.py", "def agents", "class Other(Part): pass\ndef agents", ""),
        ("lab.py", "def agents", "class Other(Part, metaclass=register): pass\ndef agents", "agents metric"),
        ("tools.py", "6", "0", "agents"),
        ("tools.py", "7", "0", "metric"),
        ("late.py", "8", "0", "agents"),
        ("named.py", "9", "0", "agents"),
        ("kit/__init__.py", "10", "0", "agents metric"),
        ("kit/__init__.py", "of all", "in all", "agents metric"),
        ("kit/settings.py", "11", "0", "agents"),
        ("kit/starred.py", "12", "0", "agents"),
        ("kit/unused.py", "13", "0", ""),
    ],
)
def test_an_edit_reaches_what_it_can_sway(lab, file, old, new, expected):
    assert swayed(lab, file, old, new) == expected


def test_a_function_may_share_its_modules_name_and_import_relatively_by_name(lab):
    (lab / "kit/__init__.py").write_text("from .zipf import zipf")
    (lab / "kit/zipf.py").write_text(
        "from importlib import *\ndef zipf(): return import_module('.unused', __package__)"
    )
    assert swayed(lab, "kit/unused.py", "13", "0", ["kit:zipf", "kit.zipf:zipf"]) == "zipf zipf"


@pytest.mark.parametrize(
    ("code", "counts"),
    [
        ("def agents(out):\n print('one', file=out)", True),
        ("def agents():\n try: raise ValueError('one')\n except ValueError as error: return str(error)", True),
        ("def agents(x):\n assert x, 'one'", True),
        ("def agents():\n word = 'one'\n return frame.query('said == @word')", True),
        (
            "from refgames import Section\nclass S(Section):\n word: str = 'one'\ndef agents(make=S): return make()",
            True,
        ),
        ("import random\nA = random.choice('one')\nB = random.random()\ndef agents(): return B", True),
        ("import random\ndef other(a=random.choice('one')): pass\ndef agents(): pass", True),
        ("import os\nclass Other:\n a = os.environ.setdefault('A', 'one')\ndef agents(): pass", True),
        ("A = sorted(set('one'))\ndef agents(): pass", False),
        ("import functools\n@functools.cache\ndef other(): return 'one'\ndef agents(): pass", False),
        ("from refgames import step\n@step(over='one')\ndef agents(): pass", False),
        ("from tools import build as step\n@step(over='one')\ndef agents(): pass", True),
    ],
)
def test_all_counts_but_what_cannot_change_a_result(lab, code, counts):
    (lab / "lab.py").write_text(code)
    assert swayed(lab, "lab.py", "'one'", "'three'", ["lab:agents"]) == ("agents" if counts else "")


def test_code_that_looks_names_up_counts_whole(lab):
    (lab / "lab.py").write_text("def hidden(): return 1\ndef agents(): return globals()['hid' + 'den']()")
    assert swayed(lab, "lab.py", "1", "2", ["lab:agents"]) == "agents"


def test_an_installed_plug_in_is_followed_and_other_packages_count_by_their_files(lab, monkeypatch):
    site = lab / "site"
    for name, text in {
        "boxed/__init__.py": "from .inner import agents",
        "boxed/inner.py": "import other\ndef agents(): return other.f(1)",
        "other.py": "def f(x): return 2",
        "other-1.dist-info/METADATA": "Name: other\nVersion: 1\nRequires-Dist: Lab.Core>=1\nRequires-Dist: public",
        "core/table.csv": "3",
        "lab_core-1.dist-info/METADATA": "Name: lab-core\nVersion: 1",
        "lab_core-1.dist-info/direct_url.json": "{}",
        "public.py": "4",
        "public-1.dist-info/METADATA": "Name: public\nVersion: 1",
    }.items():
        (site / name).parent.mkdir(exist_ok=True, parents=True)
        (site / name).write_text(text)
    monkeypatch.syspath_prepend(site)
    owners = {"other": ["other"], "core": ["lab-core"], "public": ["public"]}
    monkeypatch.setattr(fingerprint, "_distributions", lambda: owners)
    edits = ("boxed/inner.py", "1"), ("other.py", "2"), ("core/table.csv", "3"), ("public.py", "4")
    assert [swayed(site, file, old, "0", ["boxed:agents"]) for file, old in edits] == ["agents"] * 3 + [""]
    assert list(reach(("boxed:agents",)).outside) == ["boxed"]
    assert "boxed" not in sys.modules


def test_our_own_modules_are_followed_from_a_plug_in(lab):
    assert "refgames.metrics.rows" in reach(("lab:metric",)).reached
    assert "refgames.metrics.rows" not in reach(("lab:agents",)).reached


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("lab:agent", "lab:agent: .*lab.py has no agent: did you mean agents?"),
        ("labs:agents", "labs:agents: there is no module labs: put labs.py in the working folder"),
        ("indirect:agents", "broken.py, line 2: expected ':'"),
        ("straying:agents", "straying changes sys.path, so an edit to elsewhere would go unnoticed"),
        ("broken:agents", "broken.py, line 2: expected ':'"),
    ],
)
def test_a_plug_in_that_is_not_there_is_refused_in_planning(lab, reference, message):
    (lab / "indirect.py").write_text("from broken import agents")
    (lab / "straying.py").write_text("import sys\nsys.path.append('lib')\nfrom elsewhere import agents")
    (lab / "broken.py").write_text("\ndef agents()\n")
    with pytest.raises(UserError, match=message):
        plan_of(temporal={"architectures": reference})


def test_an_edit_to_a_module_that_agents_import_retrains_only_them(lab):
    grid = {"architectures": ["base", "lab:agents"], "repeat_chances": 0.5, "metrics": "lab:metric"}
    for old, counts in (("6", [1, 0]), ("7", [0, 2])):
        kept = receipts({rule: jobs for rule, jobs in plan_of(temporal=grid).items() if rule.endswith("_pack")})
        swayed(lab, "tools.py", old, "0")
        assert stale(kept, plan_of(temporal=grid), "train_pack", "measure_pack") == counts
