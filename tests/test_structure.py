"""Which way imports point, and so what an edit can rerun."""

import ast
import inspect
import pkgutil
import re
import shutil
import subprocess
import sys
from importlib import import_module

import pytest
from plans import forget_code

from refgames.commands.configuration import load_config, preset_file
from refgames.commands.plan import Plan
from refgames.jobs.modules import PACKAGE
from refgames.jobs.reach import reach
from refgames.jobs.statements import statements

PLANNING = "from refgames.commands import configuration, plan; plan.Plan(configuration.load_config()).jobs([])"
FILES = [file.relative_to(PACKAGE).with_suffix("") for file in PACKAGE.rglob("*.py")]
# Each may import only those before it.
LAYERS = "runtime config storage metrics stats decoding jobs study report logs signalling captioning studies commands"


def imports(file):
    found = (each for statement in statements(".".join(["refgames", *file.parts])) for each in statement.imports)
    return {each.module for each in found}


def test_imports_point_one_way_and_no_study_imports_another():
    assert {file.parts[0] for file in FILES} == {"__init__", *LAYERS.split()}
    for file in (file for file in FILES if file.parts[0] != "__init__"):
        reached = [name.split(".")[1:] for name in imports(file) if name.startswith("refgames.")]
        allowed = LAYERS.split()[: LAYERS.split().index(file.parts[0]) + 1]
        assert {parts[0] for parts in reached} <= set(allowed), file
        studies = {name for parts in reached if parts[0] == "studies" for name in parts[1:2]}
        assert studies <= set(file.parts[1:2]), file


def test_no_study_imports_torch_or_builds_a_job_and_no_library_names_a_study_a_claim_or_a_table():
    for file in FILES:
        code = "\n".join(statement.text for statement in statements(".".join(["refgames", *file.parts])))
        if file.parts[0] == "studies":
            assert not any(name.partition(".")[0] == "torch" for name in imports(file)), file
            hooks = r"\b(?:Job|Training|Exhibit|Precheck)\(|\b(?:plan|joined|exhibits|reader|opened|pooled)="
            assert not re.findall(hooks, code), file
        else:
            names = r"pragmatic|studies\.[a-z]+\.|'recall'|train_pack'|'[TPR]\d+'|(?:table|figure)_\d"
            assert not re.findall(names, code), file
            # It is also the name of an architecture and of a loss.
            assert file.parts[0] == "signalling" or "'temporal'" not in code, file


def test_a_copy_of_our_study_imports_only_public_names_and_is_hashed_as_ours_is(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file in shutil.copytree(PACKAGE / "studies/recall", tmp_path / "copied").glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and str(node.module).startswith("refgames"):
                assert node.module.count(".") < 2, file
                assert {alias.name for alias in node.names} <= set(import_module(node.module).__all__), file
    forget_code()

    def reached(package, function):
        found = reach((f"{package}.{function}", f"{package}.study:__name__")).reached
        return {module.replace(package, "it"): places for module, places in found.items() if places}

    for function in ("stages:train", "measures:measure", "figures:words", "claims:invented"):
        assert reached("copied", function) == reached("refgames.studies.recall", function)
    forget_code()


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("refgames.commands.plan, refgames.commands.cli", {"torch", "pandas", "matplotlib", "snakemake"}),
        ("refgames.commands.redraw, refgames.metrics, refgames.studies.recall.claims", {"torch", "snakemake"}),
        ("refgames.report.saving", {"pandas"}),
        ("refgames.report.joining, refgames.report.stages", {"scipy.stats", "seaborn"}),
    ],
)
def test_planning_and_analysis_stay_light(modules, unwanted):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"import sys, {modules}; {PLANNING}; print(*sys.modules)"], text=True
    )
    assert not unwanted & set(loaded.split())


@pytest.mark.parametrize("preset", ["demo", "paper", "pretrained"])
def test_every_job_names_a_stage_that_takes_its_arguments(preset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = load_config([preset_file(preset)], {"pragmatic": {"corpus": {"path": None}}})
    jobs = Plan(config).jobs(config.chosen)
    for reference in {reference for job in jobs for reference in job.loads}:
        pkgutil.resolve_name(reference)
    for job in {job.step: job for job in jobs}.values():
        signature = inspect.signature(pkgutil.resolve_name(job.function))
        taken = [name for name in job.arguments if name in signature.parameters or not job.through]
        from_the_runner = {"device": "cpu"} if job.can_use_gpu else {}
        signature.bind(**from_the_runner | {name: job.arguments[name] for name in taken})


def test_no_module_hides_a_public_name_of_its_package():
    for file in (file for file in FILES if len(file.parts) == 2):
        assert file.name not in getattr(import_module(f"refgames.{file.parts[0]}"), "__all__", []), file


def test_all_code_that_is_named_by_a_string_is_there():
    names = {
        name for file in PACKAGE.rglob("*.py") for name in re.findall(r'"(refgames\.[\w.]+:\w+)"', file.read_text())
    }
    assert len(names) > 20
    for name in names:
        assert pkgutil.resolve_name(name)
