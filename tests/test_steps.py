"""What a step can do beyond the manual's first study. Each example of docs/steps.md runs here."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from documents import blocks
from plans import jobs_of, own_study, run_without_snakemake

import refgames
from refgames import UserError, open_results
from refgames.commands.configuration import BUNDLE, load_config
from refgames.commands.plan import Plan
from refgames.commands.supplement import with_packages, write_source
from refgames.config.sweeps import as_yaml
from refgames.jobs.job import Job, with_earlier
from refgames.jobs.receipts import receipt_file
from refgames.jobs.runner import write_order
from refgames.jobs.slurm import jobs_in_a_submission
from refgames.storage.files import write_json

pytestmark = pytest.mark.usefixtures("ours_unchanged")

IMPORTS = "import random\nfrom refgames import Corpus, Input, Model, derived, method, precheck\n"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def results_of(source, **settings):
    config = own_study(IMPORTS + source, **settings)
    for job in with_earlier(Plan(config).jobs_of("mine")):  # without the rehearsal, which has its own tests
        job.run()
    return open_results(config.results)


def test_the_manuals_search_chooses_on_validation_and_reports_on_test():
    results = results_of("\n".join(blocks("docs/steps.md", "python")[:2]))
    searched, tested = results.table("mine", "validation"), results.table("mine", "tested")
    best = searched.groupby(["size", "rate"])["error"].mean().unstack().idxmin(axis=1)
    assert tested.groupby("size")["rate"].unique().map(list).to_dict() == {size: [rate] for size, rate in best.items()}
    assert (list(tested)[:1], len(tested), len(results.table("mine", "curves"))) == (["size"], 2 * 5, 2 * 3 * 5 * 4)
    assert (results.folder / "mine/tables/errors_at_4.csv").is_file()
    assert "at the size 4" in (results.folder / "mine/tables/errors_at_4.md").read_text()


def test_a_grid_may_be_computed_and_hold_tuples_and_sections():
    source = """
class Size(Section):
    width: int = 1
    def area(self): return self.width ** 2
class Settings(Section):
    shapes: list[tuple[int, int]] = [(1, 2), (3, 4)]
    sizes: list[Size] = [Size(), Size(width=3)]
@step(over=["shapes", "sizes"], only=lambda shape, size: shape[0] <= size.width)
def first(shape, size): return shape[1] * size.area()
@step(over=lambda shapes: [{"twice": 2 * rows, "shape": (rows, columns)} for rows, columns in shapes])
def runs(first, twice): return {"value": first + twice}
"""
    results = results_of(source)
    assert results.table("mine", "runs").to_numpy().tolist() == [
        ["(1, 2)", 1, 2, 4],
        ["(1, 2)", 3, 2, 20],
        ["(3, 4)", 3, 6, 42],
    ]
    assert list(results.table("mine", "runs")) == ["shape", "size_width", "twice", "value"]
    assert results.load("mine", "first", shape=(1, 2), width=3) == 18


BLOCKS = """
class Settings(Section):
    noises: list[int] = [0, 1]
    seeds: list[int] = [0, 1, 2]
@step(over=["noises", "seeds"])
def start(seed): return 100 * seed
@step(together="seeds", block=2)
def train(noise, seeds, start): return [start[noise, seed] + 10 * noise + len(seeds) for seed in seeds]
@step
def runs(train): return {"value": train}
@step(by="seed")
def sums(models=[train]): return {"value": sum(models.values())}
"""


def test_a_job_may_take_a_block_of_seeds_and_later_steps_see_one_run_each():
    results = results_of(BLOCKS)
    assert results.table("mine", "runs")["value"].tolist() == [2, 102, 201, 12, 112, 211]
    assert results.table("mine", "sums").to_numpy().tolist() == [[0, 14], [1, 214], [2, 412]]
    assert results.load("mine", "train", noise=1, seed=1) == 112
    before, after = (jobs_of(own_study(BLOCKS, seeds=seeds))["mine_train"] for seeds in ([0, 1, 2], [0, 1, 2, 3]))
    assert [before[key].settings == after[key].settings for key in before] == [True, False] * 2


def test_a_step_may_name_its_files_and_a_lazy_one_runs_only_if_it_is_read():
    source = """
class Settings(Section):
    words: list[str] = ["a", "b"]
    @property
    def first_word(self): return self.words[0]
@step(over="words", files={"text": "text.txt"}, lazy=True)
def write(word, text) -> None: text.write_text(2 * word)
@step(by=[], given=lambda made, first_word: {"text": made("text", word=first_word)})
def runs(text, first_word): return {"read": text.read_text() + first_word}
"""
    results = results_of(source)
    assert results.table("mine", "runs")["read"].tolist() == ["aaa"]
    assert [file.parent.name for file in results.folder.glob("work/mine/*/text.txt")] == ["word=a"]


def test_trainings_that_differ_in_length_start_alike_and_go_on_from_each_other():
    source = """
class Settings(Section):
    lengths: list[int] = [4, 2]
@step(over="lengths", longer="length")
def train(length, checkpoints):
    drawn = []
    for _ in checkpoints.loop(length, drawn): drawn.append(random.random())
    return drawn
@step
def runs(train): return {"x": len(train)}
"""
    results = results_of(source)
    assert results.load("mine", "train", length=4)[:2] == results.load("mine", "train", length=2)
    longer = jobs_of(own_study(IMPORTS + source))["mine_train"]["length=4"]
    assert (longer.waits[0].job.key, longer.training.length) == ("length=2", "length")


def test_derived_values_serve_tables_and_the_page_and_methods_serve_opened_results():
    source = """
class Settings(Section):
    seeds: list[int] = [0, 1, 2]
@step(over="seeds")
def runs(seed): return {"x": seed}
@derived
def total(runs): return runs["x"].sum()
@derived
def answer(total): return f"It is {total}."
@table
def shares(runs, total): return runs.assign(x=runs["x"] / total)
@method
def times(results, factor): return factor * results.total
"""
    results = results_of(source)
    assert results.table("mine", "shares")["x"].tolist() == pytest.approx([0, 1 / 3, 2 / 3])
    assert (results.times(2), '"It is 3."' in (results.folder / "mine/claims.json").read_text()) == (6, True)
    with pytest.raises(AttributeError, match="no attribute 'time'"):
        results.time(2)


def test_a_model_is_fetched_once_on_the_login_node_and_a_corpus_opens_its_images():
    source = """
class Settings(Section):
    seeds: list[int] = [0, 1]
    model: Model = "owner/name"
    corpus: Corpus = Corpus(builtin="scenes", train_scenes=10, dev_scenes=4)
@step(over="seeds")
def runs(model, corpus):
    width, _ = corpus.open(corpus.table["image"][0]).size
    return {"dev": (corpus.table["split"] == "dev").sum(), "wide": width > 0, "said": (model / "note").read_text()}
"""
    jobs = jobs_of(own_study(IMPORTS + source))
    download = jobs["download_model"]["owner--name"]
    assert (download.is_local, download.outputs) == (True, [Path("cache/models/owner--name")])
    assert all(job.inputs["model"][0].root == download.outputs[0] for job in jobs["mine_runs"].values())
    Path("saved").mkdir()
    Path("saved/note").write_text("hello")
    assert results_of(source, model="saved").table("mine", "runs").iloc[0].tolist() == [0, 4, True, "hello"]


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ('@step(over="seeds", together="seeds")\ndef runs(seed): pass', "takes seed, .*: take the list seeds"),
        ('@step(over="seeds", together="sizes")\ndef runs(seed): pass', "runs can take sizes together only if"),
        ('@step(over="seeds", together="seeds")\ndef runs(seeds): return {}', "return a list with a value for each"),
        ('@step(over="seeds")\ndef a(): pass\n@step(by="size")\ndef runs(b=[a]): pass', "runs gathers by size, which"),
        ("@step(minutes=lambda seedz: 1)\ndef runs(): pass", "names seedz, .*: did you mean seeds"),
        ("@step(minutes=lambda: 1 / 0)\ndef runs(): pass", r"line \d+: runs has a faulty option: ZeroDivisionError"),
        ("@step(over=lambda: [1, 2])\ndef runs(): pass", "should return a dict of lists, as"),
        ('@step(over=lambda: {"kind": "gru"})\ndef runs(): pass', r"runs over kind, .*: write \['gru'\]"),
        ('@step(over="seeds", block=2)\ndef runs(): pass', "runs has a `block`, so say of what"),
        ('@step(given=lambda: {"ofset": 5})\ndef runs(offset=0): pass', "is given ofset, but takes offset"),
        (
            '@derived\ndef few(seeds): pass\n@claim("C1", "", readings={"seeds": [1]})\ndef c(few, seeds): "R"',
            "readings of seeds",
        ),
        ('@step(over="seeds", key="same")\ndef runs(): pass', "runs gives two jobs the key same"),
        ('@step(tables=["a", "b"])\ndef runs(): return {"a": {}}', "a dict of its tables, with the keys a, b"),
        ('@step(tables=["a"])\ndef one(): pass\n@step\ndef a(): pass', "a gives a, as one does"),
        ('@step\ndef runs(): pass\n@table(name="t", over="seeds")\ndef each(): pass', "name of another table, t"),
        ('@step(files={"wieghts": "w.pt"})\ndef runs(): pass', "names the file wieghts, but has no parameter"),
        ('runs = step("nowhere:runs")', "runs names nowhere:runs, which is no function"),
    ],
)
def test_a_mistake_names_its_place_and_its_mend(declared, message):
    with pytest.raises(UserError, match=message):
        results_of(f"class Settings(Section):\n    seeds: list[int] = [0, 1]\n{declared}")


def test_a_computed_grid_gives_blocks_and_a_family_finds_its_rows_until_it_is_dropped():
    source = """
class Settings(Section):
    seeds: list[int] = [0, 1]
    shapes: list[tuple[int, int]] = [(1, 2), (3, 4)]
@step(over=lambda shapes, seeds: {"shape": shapes, "seed": seeds}, together="seeds")
def runs(shape, seeds): return [{"value": shape[1] + seed} for seed in seeds]
"""
    family = '@table(name="at_{shape}", over="shapes")\ndef at(runs, shape): return runs[runs["shape"] == shape]'
    results = results_of(source + family)
    assert results.table("mine", "at_(3, 4)")["value"].tolist() == [4, 5]
    results_of(source, seeds=[2])
    assert not list(results.folder.glob("mine/tab*/at_*"))


def test_a_precheck_is_told_under_the_name_of_what_it_tries():
    source = """
class Settings(Section):
    names: list[str] = ["fine", "faulty"]
@precheck(over="names")
def is_fine(name): assert name == "fine", "it is not"
@step
def runs(): return {"x": 1}
"""
    with pytest.raises(UserError, match="faulty: AssertionError: it is not"):
        run_without_snakemake(own_study(IMPORTS + source), "mine")


def configured(source):
    Path("mine.yaml").write_text(as_yaml({"studies": own_study(IMPORTS + source).studies, "mine": {"size": 3}}))
    return load_config(["mine.yaml"])


DRAWING = """
class Settings(Section):
    seeds: list[int] = [0, 1]
    size: int = 1
@step(over="seeds")
def train(size, checkpoints): return [random.random() for _ in range(size)]
@step
def runs(train): return {"x": sum(train) + random.random()}
"""


def test_one_job_runs_in_this_process_as_in_the_workflow_and_leaves_the_results_alone():
    config = configured(DRAWING)
    drawn = refgames.run_job("mine.yaml", "mine", "train", seed=1)
    assert not config.results.exists()
    with pytest.raises(UserError, match=r"runs reads mine_train seed=1, .* first run `refgames run results/mine/work"):
        refgames.run_job("mine.yaml", "mine", "runs", seed=1)

    for job in Plan(config).jobs_of("mine"):
        job.run()
    results, job = open_results(config.results), jobs_of(config)["mine_train"]["seed=1"]
    assert (len(drawn), results.load("mine", "train", seed=1)) == (3, drawn)
    job.outputs[0].unlink()
    order = write_order(Path("orders"), job, config.results, keep_weights=False, checkpoint_seconds=60)
    subprocess.run([sys.executable, BUNDLE / "workflow/launch.py", order, "log"], check=True)
    assert order.stat().st_size < 2000
    row = refgames.run_job("mine.yaml", "mine", "runs", seed=1)
    assert row["x"] == results.table("mine", "runs")["x"][1]


def test_the_source_holds_the_code_the_settings_and_only_the_data_that_is_listed():
    Path("lab").mkdir()
    for name, text in {"lab/parts.py": "ONE = 1", "unused.py": "", "key.txt": "secret", "words.txt": "a"}.items():
        Path(name).write_text(text)
    configured("from lab.parts import ONE\n" + DRAWING)
    config = load_config(["mine.yaml"], {"supplement": "words.txt"})
    receipt = {"finished": "", "outputs": [], "opened": {"key.txt": "0", "words.txt": "0"}}
    write_json(receipt_file(config.results, "mine_train", ""), receipt)
    write_source(config, Plan(config).jobs_of("mine"))
    with zipfile.ZipFile(config.results / "source.zip") as archive:
        archive.extractall("elsewhere")
        module = config.studies[0].partition(":")[0]
        assert archive.namelist() == ["README.txt", "configuration.yaml", "lab/parts.py", f"{module}.py", "words.txt"]
    assert Path("elsewhere/README.txt").read_text().endswith("not here: key.txt.\n")
    again = load_config(["elsewhere/configuration.yaml"])
    assert (again.name, again.mine, again.chosen) == ("mine", config.mine, ["mine"])
    with pytest.raises(UserError, match=r"supplement: \.\./x is no file or folder within"):
        load_config(["mine.yaml"], {"supplement": "../x"})


def test_packages_are_added_after_the_lock_is_checked_and_stay_text():
    lock = BUNDLE / "envs/cpu.yaml"
    assert with_packages(lock, []) == lock
    copy = with_packages(lock, ["einops>=0.8", "$(touch x)"])
    script = copy.with_suffix(".post-deploy.sh").read_text()
    assert (copy.read_text(), script.endswith(" -- 'einops>=0.8' '$(touch x)'\n")) == (lock.read_text(), True)
    assert script.startswith(lock.with_suffix(".post-deploy.sh").read_text())


@pytest.mark.parametrize(
    ("count", "seconds", "size"), [(1002, 60, 60), (1002, 12, 101), (10, 60, 5), (30, 3, 30), (100, 7200, 1)]
)
def test_short_jobs_share_a_submission_by_their_cost(count, seconds, size):
    assert jobs_in_a_submission([Job("rule", "", "lab:stage", {}, seconds=seconds)] * count) == size
