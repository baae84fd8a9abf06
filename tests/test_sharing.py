"""Brief jobs that share a start-up."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from projects import wait_until

from refgames.commands.configuration import BUNDLE
from refgames.jobs.freshness import survey
from refgames.jobs.job import Job
from refgames.jobs.runner import write_order

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="jobs share a start-up on Linux alone")
RESULTS = Path("results/a")
LAB = """
import os, time
from pathlib import Path
CALLS = []

def work(name: str, file: Path, folder: Path):
    CALLS.append(name)
    print(name, os.getppid(), file=open("started", "a"), flush=True)
    if name == "editing":
        print("CALLS.clear()", file=open(__file__, "a"), flush=True)
    while name == "slow" and not os.path.exists(".snakemake/go"):
        time.sleep(0.05)
    folder.mkdir(parents=True)
    file.write_text(str(CALLS))
    (folder / "part").write_text(name)
    assert name != "faulty"
"""


@pytest.fixture
def jobs(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    module = f"lab_{abs(hash(request.node.name))}"  # what a module holds is remembered by its name
    Path(f"{module}.py").write_text(LAB)
    writes = {"file": "work/{key}.txt", "folder": "work/{key}/"}
    names = ("first", "second", "faulty", "slow", "editing")
    jobs = {name: Job("work", name, f"{module}:work", writes, {"name": name}, folder=RESULTS) for name in names}
    for name, job in jobs.items():
        write_order(Path("orders"), job, RESULTS).rename(f"orders/{name}.json")
    return jobs


def start(own, *others):
    first, *orders = (f"orders/{name}.json" for name in (own, *others))
    launcher = BUNDLE / "workflow/launch.py"
    return subprocess.Popen([sys.executable, launcher, first, f"logs/{own}", RESULTS / "work/early", *orders])


def started():
    return [tuple(line.split()) for line in Path("started").read_text().splitlines()]


def statuses(jobs, *names):
    return [state.status for state in survey([jobs[name] for name in names], RESULTS, False)]


def test_a_job_that_ran_early_leaves_what_it_would_have_left_and_a_faulty_one_fails_in_its_own_name(jobs):
    assert (first := start("first", "faulty", "second")).wait() == 0
    assert started() == [(name, str(first.pid)) for name in ("first", "faulty", "second")]
    assert statuses(jobs, "first", "faulty", "second") == ["done", "to do", "to do"]
    assert not any(path.exists() for name in ("faulty", "second") for path in jobs[name].outputs)

    assert [start(name).wait() for name in ("second", "faulty")] == [0, 1]
    assert started()[3:] == [("faulty", str(os.getpid()))]
    assert statuses(jobs, "faulty", "second") == ["failed", "done"]
    file, folder = jobs["second"].outputs
    assert (file.read_text(), (folder / "part").read_text()) == ("['second']", "second")
    assert "[work second] done" in Path("logs/second").read_text()
    assert "[work faulty] failed: AssertionError" in Path("logs/faulty").read_text()


def test_a_job_that_another_process_is_at_does_other_work_and_then_waits(jobs):
    first = start("first", "slow")
    wait_until(lambda: Path("started").exists() and len(started()) == 2, first)
    slow = start("slow", "second")
    wait_until(lambda: len(started()) == 3, slow)
    with pytest.raises(subprocess.TimeoutExpired):
        slow.wait(1)
    Path(".snakemake/go").touch()
    assert (first.wait(), slow.wait(), len(started()), statuses(jobs, "slow")) == (0, 0, 3, ["done"])


def test_no_job_runs_early_after_an_edit_which_the_shared_imports_may_have_missed(jobs):
    assert start("editing", "second").wait() == 0
    assert [name for name, _ in started()] == ["editing"]


def test_a_missing_order_of_another_job_is_passed_over(jobs):
    assert start("first", "missing", "second").wait() == 0
    assert [name for name, _ in started()] == ["first", "second"]


def test_a_job_that_turns_out_to_be_long_is_left_for_its_own_turn(jobs):
    code = "import sys; from refgames.jobs import sharing; sharing._MOST_SECONDS = 3; sharing.main(*sys.argv[1:])"
    orders = ["orders/first.json", "logs/first", RESULTS / "work/early", "orders/slow.json", "orders/second.json"]
    subprocess.run([sys.executable, "-c", code, *orders], check=True, timeout=60)
    assert [name for name, _ in started()] == ["first", "slow"]
    Path(".snakemake/go").touch()
    assert (start("slow").wait(), statuses(jobs, "first", "slow")) == (0, ["done", "done"])


def test_a_job_hosts_only_brief_ones_of_its_module_that_fit_its_cores_and_memory():
    host = Job("draw", "a", "lab:draw", {}, is_tidy=True, memory_mb=1000)
    assert host.can_host(replace(host, step="tabulate", function="lab:tabulate", memory_mb=500))
    unfit = {"function": "other:draw", "is_tidy": False, "seconds": 60, "threads": 2, "memory_mb": 2000}
    assert [key for key, value in unfit.items() if host.can_host(replace(host, **{key: value}))] == []
    on_a_card = replace(host, function="refgames.captioning.playing:play_games")
    assert not on_a_card.can_host(replace(host, function="refgames.captioning.playing:hear"))


def test_a_job_whose_early_try_failed_does_not_run_on_imports_that_an_edit_has_outdated(jobs):
    first = start("first", "slow")
    wait_until(lambda: Path("started").exists() and len(started()) == 2, first)
    slow = start("slow", "second")
    wait_until(lambda: len(started()) == 3, slow)
    (module,) = Path().glob("lab_*.py")
    module.write_text(LAB + "CALLS.clear()")
    (RESULTS / "work/early/slow/1/slow").mkdir()  # which makes the early try fail
    Path(".snakemake/go").touch()
    assert (first.wait(), slow.wait()) == (0, 2)
    assert "has changed since this run began" in Path("logs/slow").read_text()
