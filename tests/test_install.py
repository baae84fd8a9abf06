"""What `make install` asks of pip and uv, which are stubs here."""

import shutil
import tomllib

import pytest
from documents import program
from packaging.requirements import Requirement
from projects import ROOT, run


@pytest.fixture
def make(tmp_path, monkeypatch):
    program("make")
    for inherited in ("MAKEFLAGS", "TORCH", "VENV"):
        monkeypatch.delenv(inherited, raising=False)
    for name in ("Makefile", "pyproject.toml", "requirements.txt", "requirements-cuda12.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".venv/bin").mkdir(parents=True)
    for name in ("pip", "uv"):
        (tmp_path / ".venv/bin" / name).write_text(f'#!/bin/sh\necho {name} "$@"\ntest "$1" != "$FAILING"\n')
        (tmp_path / ".venv/bin" / name).chmod(0o755)
    (tmp_path / ".venv/bin/python").symlink_to(program("true"))

    def install(*arguments, **options):
        return run(["make", "--silent", "install", "PYTHON=true", *arguments], tmp_path, **options).stdout.splitlines()

    return install


def test_the_choice_sticks_until_another_is_made(make):
    (default,) = make()
    assert "--constraint requirements.txt" in default
    removal, cuda12 = make("TORCH=cuda12")
    assert {"uninstall", "torch", "torchvision", "nvidia-cudnn-cu13", "nvidia-cudnn-cu12"} <= set(removal.split())
    assert "--constraint requirements-cuda12.txt" in cuda12
    assert make() == make("TORCH=cuda12") == []
    assert make("--what-if", "pyproject.toml") == [cuda12]
    assert make("TORCH=cuda13") == [removal, default]


def test_the_cpu_build_is_in_place_before_pip_looks_for_torch(make):
    *_, torch, rest = make("TORCH=cpu")
    assert ("--torch-backend cpu" in torch, "--editable" in rest) == (True, True)


def test_a_switch_that_failed_is_taken_up_again(make):
    make()
    make("TORCH=cuda12", check=False, FAILING="install")
    (again,) = make()
    assert "--constraint requirements-cuda12.txt" in again


def test_an_unknown_build_is_refused(make):
    (refusal,) = make("TORCH=cuda", check=False)
    assert "'cuda' is no build of torch: use cuda13, cuda12 or cpu" in refusal


def test_pip_may_take_no_scikit_posthocs_that_fails_with_todays_statsmodels():
    needed = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    (posthocs,) = (requirement.specifier for requirement in needed if requirement.name == "scikit-posthocs")
    assert [*posthocs.filter(["0.12.0", "0.16.0", "0.16.1"])] == ["0.16.1"]
