"""The manual's study in one file: what it plans, what an edit outdates, and the line that each mistake gets."""

import logging
import random
import re
import uuid
from itertools import islice

import numpy as np
import pandas as pd
import pytest
import torch
from documents import blocks
from plans import config_of, forget_code, plan_of, receipts, stale

from refgames import open_results
from refgames.commands import weights
from refgames.commands.cli import main
from refgames.jobs.freshness import JobState
from refgames.jobs.job import with_earlier
from refgames.jobs.runner import write_order
from refgames.runtime.errors import UserError
from refgames.storage.checkpoints import Checkpoints
from refgames.storage.files import read_json

pytestmark = pytest.mark.usefixtures("ours_unchanged")

SOURCE = blocks("docs/studies.md", "python")[0]
STEPS = ("noisy_train", "noisy_runs", "draw_figure", "write_noisy_tables", "judge_claims")


@pytest.fixture
def planned(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("refgames.study.rehearsal.is_preloaded", lambda: True)  # these studies write no files
    module = f"noisy_{uuid.uuid4().hex}"

    def planned(old="", new="", **settings):
        assert old in SOURCE
        (tmp_path / f"{module}.py").write_text(SOURCE.replace(old, new, 1))
        forget_code()
        jobs = plan_of(studies=[f"{module}:study"], noisy=settings)
        return {
            step: {key: job for key, job in own.items() if "noisy" in step + key or "try" in step}
            for step, own in jobs.items()
        }

    yield planned
    forget_code()


def test_it_is_short_and_is_planned_without_running_its_imports(planned):
    assert len(SOURCE.splitlines()) <= 80
    jobs = planned("import seaborn", "import seaborn\nraise SystemExit", seeds=3, vocabulary=[4, 8])
    assert list(jobs["noisy_runs"]) == [
        f"noise={noise}-seed=3@vocabulary={size}" for noise in (0.0, 0.5) for size in (4, 8)
    ]


@pytest.mark.parametrize(
    ("old", "new", "settings", "counts"),
    [
        ("scatterplot", "stripplot", {}, [0, 0, 1, 0, 0]),
        ("Each point is", "Each dot is", {}, [0, 0, 1, 0, 0]),
        ("]].mean()", "]].median()", {}, [0, 0, 0, 1, 0]),
        (".below(0)", ".below(-0.1)", {}, [0, 0, 0, 0, 1]),
        ("is lower at", "is less at", {}, [0, 0, 0, 0, 1]),
        ("repeat(40", "repeat(50", {}, [0, 10, 0, 0, 0]),
        ("0.03)", "0.02)", {}, [10, 10, 0, 0, 0]),
        ('longer="steps"', 'longer="steps", minutes=3', {}, [0] * 5),
        ("    steps: int", "    unused: int = 1\n    steps: int", {}, [0] * 5),
        ("does a noisy", "will a noisy", {}, [0] * 5),
        ("", "", {"seeds": [5, 0, 1, 2, 3, 4]}, [2, 2, 0, 0, 0]),
    ],
)
def test_an_edit_outdates_only_the_jobs_that_it_can_sway(planned, old, new, settings, counts):
    assert stale(receipts(planned()), planned(old, new, **settings), *STEPS) == counts


def test_a_new_value_of_a_reading_decides_the_claims_again(planned):
    def with_bound(bound):
        claim = '@claim("N2", "So.", readings={"bound": BOUNDS})\ndef other(runs, bound): "A rule."'
        return planned("\nstudy = ", f'BOUNDS = {{"strict": {bound}}}\n{claim}\nstudy = ')

    assert stale(receipts(with_bound(0.9)), with_bound(0.8), *STEPS) == [0, 0, 0, 0, 1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "noise, vocabulary, steps",
            "noise, vocabulary, steps, rate",
            r"line 34: train takes rate, which is no setting",
        ),
        ('["noises", "seeds"]', '["seeds"]', 'train takes noise, .*: add "noises" to `over`'),
        ('"seeds"]', '"seed"]', "train runs over seed, which is no list .*: did you mean seeds?"),
        ('longer="steps"', 'longer="epochs"', "train should train longer by epochs"),
        ("def means(runs)", "def means(run)", "means takes run, which is no step or setting: did you mean runs?"),
        ("topsim(OBJECTS", "topsim(OBJECT", "line 49: OBJECT is not defined: did you mean OBJECTS?"),
        ("vocabulary: int = 8", "vocabulary: int", "the setting vocabulary has no default"),
        ("def means(runs):", "def means(runs)", "line 53: expected ':'"),
        ("def means(", "def runs(", "runs is also defined at line 45: rename one"),
        ('Study("noisy"', 'Study("tables"', "the name tables is taken"),
        ("question=", "qestion=", r"TypeError: .*'qestion' \(noisy_\w+.py, line 70\)"),
        (
            '    """Mean accuracy is lower at a noise of 0.5 than without noise."""\n',
            "",
            "noise_hurts has no docstring",
        ),
        ("question=", 'link="javascript:alert(1)", question=', "the link 'javascript:alert.1.' is no web address"),
        (
            "\nstudy = ",
            '@claim("n_1", "So.")\ndef other(runs): "A rule."\nstudy = ',
            "N1 and n_1 would share their commands",
        ),
        (
            '@claim("N1",',
            '@claim("N1", "So.", readings={"measure": "topsim"}) #',
            "should list the values of each choice",
        ),
        (
            '@claim("N1",',
            '@claim("N1", "So.", readings={"measure": ["topsim"]}) #',
            "readings of measure, but does not",
        ),
        (
            '@claim("N1",',
            '@claim("N1", "So.", readings={"runs": ["topsim"]}) #',
            "readings of runs, which already names",
        ),
        ('@claim("N1",', '@claim("N1", "So.", readings={"runs": range(99)}) #', "99 readings, and the limit is 64"),
        ('@claim("N1",', '@claim("N1", "So.", basis="evidnce") #', "has the basis 'evidnce': use one of evidence"),
        # These need the rehearsal.
        ("import seaborn", "import seaborn, seabourne", "No module named 'seabourne'"),
        ("    return pair\n", "    return lambda: pair\n", "train: .*pickle"),
        ("pair, optimiser):", "pair, optimiser, 0.5):", "train: checkpoints.loop cannot restore a float"),
        ("steps, pair, optimiser)", "steps, pair)", "train: when it is resumed, it ends with other numbers: pass all"),
        ("    return pair\n", "    return pair, [0] * (3 - checkpoints.resumed_after)\n", "it ends with other numbers"),
        ("    return pair\n", "    return [*checkpoints.loop(2)]\n", "train: a step can resume only one loop"),
        ("torch.optim.Adam", "torch.optim.Adm", r"train: AttributeError: .* \(noisy_\w+.py, line 36\)"),
        ("objects, noise)\n    right", "objects, nois=noise)\n    right", "runs: TypeError: .*keyword argument 'nois'"),
        ('{"accuracy"', '{"noise": 9, "accuracy"', "runs at noise = 0.0, seed = 0: its column noise holds other"),
        (
            '    return {"accuracy"',
            '    _ = {"accuracy"',
            "runs at noise = 0.0, seed = 0: it returned no rows, but None: return a dict",
        ),
        ('["accuracy", "topsim"]]', '["acuracy"]]', r"means: KeyError: .*acuracy.* line 55\)"),
        (
            "return seaborn.scatterplot",
            "return dict",
            "accuracy_by_noise: it returned dict: return a matplotlib figure",
        ),
        ('y="accuracy"', 'y="acuracy"', "accuracy_by_noise: ValueError: .*acuracy"),
        (".below(0)", "", "noise_hurts: it returned Measure: return a verdict"),
        (
            'difference(runs, "accuracy"',
            'difference(runs, "acuracy"',
            "noise_hurts: 'acuracy' gives no numbers .* accuracy, topsim",
        ),
    ],
    ids=lambda value: value[-25:],
)
def test_a_mistake_gets_one_line_before_any_long_job(planned, tmp_path, old, new, message):
    with pytest.raises(UserError, match=message) as caught:
        planned(old, new, steps=10**9, seeds=0)["try_plug_ins"][""].run(passed=tmp_path / "passed")
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("    return pair\n", "    return pair if [*range(3)][100] else None\n"),
        (
            "    objects = OBJECTS.repeat",
            "    assert pair.sender[0].weight.abs().max() > 5\n    objects = OBJECTS.repeat",
        ),
        ("    return pair\n", "    best = None\n    return best.eval()\n"),
        ("    return pair\n", "    if not steps:\n        best = pair\n    return best\n"),
        ("    return pair\n", "    return pair.cuda(99)\n"),
        ("    return runs.groupby", "    runs.set_index('seed').loc[4]\n    return runs.groupby"),
        ("    return runs.groupby", "    runs['converged']\n    return runs.groupby"),
    ],
)
def test_a_failure_that_the_rehearsal_itself_may_have_caused_is_only_a_warning(planned, tmp_path, old, new):
    logging.getLogger("refgames").addHandler(handler := logging.FileHandler(tmp_path / "log"))
    try:
        planned(old, new, steps=10**9)["try_plug_ins"][""].run(passed=tmp_path / "passed")
    finally:
        logging.getLogger("refgames").removeHandler(handler)
    assert re.search(r"line \d+\)\. That was in a rehearsal", (tmp_path / "log").read_text())


def test_a_training_that_never_ends_alike_is_not_blamed_for_resuming(planned, tmp_path):
    jobs = planned(
        "    return pair\n", "    import time\n    pair.sender[0].bias.data[0] = time.time() % 1\n    return pair\n"
    )
    jobs["try_plug_ins"][""].run(passed=tmp_path / "passed")
    assert (tmp_path / "passed").exists()


SIZED = """
from typing import ClassVar
from pydantic import Field

class Size(Section):
    UNIT: ClassVar[int] = 1
    sides: list[int] = Field(default_factory=list)

    def area(self):
        return self.UNIT

@step
def wide(size, checkpoints):
    return size.area()

@table
def areas(size):
    return size.area()

class Settings(Section):
    size: Size = Size()"""


def test_a_constant_of_a_section_counts_for_the_steps_and_tables_that_take_it(planned):
    kept = receipts(planned("class Settings(Section):", SIZED))
    edited = planned("class Settings(Section):", SIZED.replace("= 1", "= 2"))
    assert stale(kept, edited, "noisy_wide", "write_noisy_tables", "noisy_train") == [1, 1, 0]


def test_an_attribute_of_a_class_is_no_undefined_name(planned):
    assert planned("class Pair(nn.Module):", "class Pair(nn.Module):\n    width = 3\n    twice = 2 * width\n")


def test_a_training_can_take_a_section_whose_default_comes_from_a_factory(planned, tmp_path):
    job = planned("class Settings(Section):", SIZED)["noisy_wide"]["all"]
    *_, defaults = read_json(write_order(tmp_path, job, job.folder))["training"]
    assert defaults["settings"] == {"size": {"sides": []}}


def test_clean_passes_over_a_step_that_has_ceased_to_be_a_training(planned, tmp_path, monkeypatch):
    job = next(iter(planned()["noisy_runs"].values()))
    (job.folder / "work/trained/noisy_runs").mkdir(parents=True)
    monkeypatch.setattr(weights, "survey", lambda *_: [JobState(job, tmp_path / "receipt.json", {"outputs": []})])
    assert "holds no weights" in weights.clean(config_of(), remove=False)[0]


GATHERING = """
@step
def meeting(noise_of=None, pairs=[train]):
    import pandas

    rows = [{"name": f"={key.seed}", "size": pair.sender[0].bias.sum()} for key, pair in pairs.items()]
    return pandas.DataFrame(rows)


study = """


def test_a_sweep_with_a_gathering_step_is_drawn_opened_and_compared(planned, tmp_path, capsys):
    jobs = planned("\nstudy = ", GATHERING, steps=2, seeds=[0, 1], noises=0.5, vocabulary=[4, 8])
    last = [job for step in ("draw_figure", "write_noisy_tables", "judge_claims") for job in jobs[step].values()]
    for job in with_earlier(last):
        job.run()
    results = open_results("results/paper")
    assert results.table("noisy", "meeting")[["vocabulary", "name"]].to_numpy().tolist() == [
        [size, f"={seed}"] for size in (4, 8) for seed in (0, 1)
    ]
    assert (results.table("noisy", "meeting")["size"].dtype, len(results.table("noisy", "means"))) == (float, 1)
    assert results.load("noisy", "train", seed=1, vocabulary=4).sender[0].out_features == 12
    assert results.claims["measured"].tolist() == ["Not testable: the grid has no run with noise = 0."]
    assert len(pd.read_csv("results/paper/noisy/tables/sweep.csv")) == 2
    assert main(["redraw", "results/paper", "--out", "drawn"]) == main(["compare", "results/paper", "drawn"]) == 0
    assert main(["compare", "results/paper", "results/paper"]) == 0
    assert "noisy runs at vocabulary = 4: identical (1 cells, with 2 runs" in capsys.readouterr().out


def test_a_loop_that_is_broken_off_or_lengthened_ends_as_an_unbroken_one(tmp_path):
    def train(folder, steps, stop=None, alike=()):
        random.seed(0), np.random.seed(0), torch.manual_seed(0)
        model, rng, curve, totals = torch.nn.Linear(1, 1), np.random.default_rng(0), [], {"sum": 0}
        optimiser = torch.optim.Adam(model.parameters())
        for _ in islice(Checkpoints(folder, 0, alike).loop(steps, model, optimiser, rng, curve, totals), stop):
            optimiser.zero_grad()
            (model(torch.rand(1)) * (random.random() + np.random.rand() + rng.random())).backward()
            optimiser.step()
            curve.append(model.weight.item())
            totals["sum"] += curve[-1]
        return curve, totals

    whole = train(None, 9)
    train(tmp_path / "short", 4)
    assert len(train(tmp_path / "long", 9, stop=2, alike=[tmp_path / "short"])[0]) == 6
    assert train(tmp_path / "long", 9) == whole
