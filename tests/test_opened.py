"""A job is stale once a file that the user's code read has changed. These are real jobs, without Snakemake."""

import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from documents import program
from PIL import Image
from plans import forget_code
from safetensors.numpy import save_file

from refgames.commands.configuration import BUNDLE
from refgames.jobs.freshness import Freshness
from refgames.jobs.job import Job
from refgames.jobs.receipts import read_receipt
from refgames.jobs.runner import write_order

pytestmark = pytest.mark.usefixtures("ours_unchanged")

RECEIPT = Path("results/a/work/receipts/rule/all.json")
HEADER = """
import glob, importlib, multiprocessing, os, sqlite3, subprocess, tempfile, warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
def stage(out: Path, **settings):
    out.write_text(str(read()))
def tensors(file):
    from safetensors.numpy import load_file
    return load_file(file)
def text(file):
    return open(file).read()
"""


@pytest.fixture(autouse=True)
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("lab/__init__.py", "lab/part.py", "lab/own.txt", "data/a.txt", "a.txt", "model/config.json"):
        write(name, "1")
    for name in ("model/w.safetensors", "rows/a.parquet", "a.db", "a.png"):
        write(name, "1")
    yield
    forget_code()


def write(name, content):
    """With the same size and date as before."""
    Path(name).parent.mkdir(exist_ok=True, parents=True)
    match Path(name).suffix:
        case ".safetensors":
            save_file({"w": np.array([int(content)])}, name)
        case ".parquet":
            pd.DataFrame({"x": [content]}).to_parquet(name)
        case ".db":
            sqlite3.connect(name).executescript(f"create table t{content} (x)").connection.close()
        case ".png":
            Image.new("L", (1, 1), int(content)).save(name)
        case _:
            Path(name).write_text(content)
    os.utime(name, (1e9, 1e9))


def run(code, **settings):
    write("lab/stages.py", HEADER + code)
    forget_code()
    job = Job("rule", "", "lab.stages:stage", {"out": "out"}, settings, folder=Path("results/a"))
    order = write_order(Path("orders"), job, job.folder)
    subprocess.run([sys.executable, BUNDLE / "workflow/launch.py", order, "results/a/logs/log"], check=True)
    return lambda: list(Freshness(Path("results/a"), False).faults(read_receipt(RECEIPT), job))


@pytest.mark.parametrize(
    ("code", "file"),
    [
        ("def read(): return open('a' + '.txt').read()", "a.txt"),
        ("AT_IMPORT = Path(__file__).with_name('own.txt').read_text()\ndef read(): return AT_IMPORT", "lab/own.txt"),
        ("def read(): return ThreadPoolExecutor().submit(Path('a.txt').read_text).result()", "a.txt"),
        ("def read(): return open('a.txt', 'r+').read()", "a.txt"),
        ("def read():\n try: return open('new.txt').read()\n except OSError: pass", "new.txt"),
        ("def read(): return os.listdir('data')", "data/new.txt"),
        ("def read(): return glob.glob('*.txt')", "new.txt"),
        ("def read(): return list(Path().glob('*.txt'))", "new.txt"),
        ("def read(): return importlib.import_module('lab.' + 'part')", "lab/part.py"),
        ("def read(): return tensors('model/w.safetensors')", "model/w.safetensors"),
        ("def read(): return sqlite3.connect('a' + '.db').execute('select * from t1').fetchall()", "a.db"),
        ("def read(): return multiprocessing.get_context('fork').Pool(1).map(text, ['a' + '.txt'])", "a.txt"),
        ("def read(): return [name for name in os.listdir() if name.endswith('.tsv')]", "new.tsv"),
        ("def read(): return list(Path().rglob('*.tsv'))", "data/deep/new.tsv"),
    ],
)
@pytest.mark.parametrize("compiler", ["cc", "no-such-compiler"])
def test_a_change_to_what_it_read_outdates_the_job(code, file, compiler, monkeypatch):
    monkeypatch.setenv("CC", compiler)
    assert_watches(run(code), file, lists_all="listdir()" in code)


def assert_watches(faults, file, lists_all=False):
    write("other/unrelated.csv" if not lists_all else ".hidden", "2")
    assert faults() == []
    write(file, "2")
    assert faults()


@pytest.mark.parametrize(
    ("code", "file"),
    [
        ("def read(at='mod'): return tensors(f'{at}el/w.safetensors')", "model/w.safetensors"),
        ("import pandas\ndef read(): return pandas.read_parquet('ro' + 'ws')", "rows/a.parquet"),
        ("import pyarrow.dataset as sets\ndef read(): return sets.dataset('ro' + 'ws').to_table()", "rows/b.parquet"),
        ("import torchvision\ndef read(): return torchvision.io.decode_image('a' + '.png')", "a.png"),
        ("def read(): return subprocess.check_output('cat data/*', shell=True)", "data/a.txt"),
        ("def read(): return subprocess.check_output('cat data/*', shell=True)", "data/b.txt"),
        ("def read(): return multiprocessing.get_context('spawn').Pool(1).map(text, ['a' + '.txt'])", "a.txt"),
        ("def read(): return Path('new' + '.txt').exists()", "new.txt"),
        ("def read(): return os.path.isdir('ne' + 'w')", "new/a.txt"),
    ],
)
def test_so_does_one_to_what_compiled_code_or_another_program_read_or_missed(code, file):
    program("cc")
    assert_watches(run(code), file)


def test_a_table_that_shares_its_name_with_the_code_is_data_like_any_other():
    write("lab/stages.csv", "1")
    assert_watches(run("def read(): return text('lab/stages.csv')"), "lab/stages.csv")


def test_without_a_compiler_the_folder_that_a_setting_names_counts(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    assert_watches(run("def read(): pass", folder="rows"), "rows/a.parquet")


@pytest.mark.parametrize(
    ("code", "file"),
    [
        ("def read(): return tensors(Path(__file__).with_name('w.safetensors'))", "lab/w.safetensors"),
        ("def read(d='model'): return text(f'{d}/config.json'), tensors(f'{d}/w.safetensors')", "model/w.safetensors"),
    ],
)
def test_without_a_compiler_weights_beside_the_code_or_a_models_config_count(code, file, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    write(file, "1")
    assert_watches(run(code), file)


def test_a_librarys_token_is_no_data_and_its_model_is(tmp_path, monkeypatch):
    home = tmp_path.with_name(f"{tmp_path.name}-home")
    monkeypatch.setenv("HOME", str(home))
    for name in ("HF_HOME", "HF_TOKEN", "HF_TOKEN_PATH", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    hub = home / ".cache/huggingface"
    for file in (hub / "token", home / ".netrc", model := hub / "hub/models--a/refs/main"):
        write(file, "1")
    read = f"get_token(), text({str(home / '.netrc')!r}), text({str(model)!r})"
    faults = run(f"from huggingface_hub import get_token\ndef read(): return {read}")
    assert Path("results/a/out").read_text() == "('1', '1', '1')"
    for file in (hub / "token", home / ".netrc"):
        write(file, "2")
    assert_watches(faults, model)


def test_what_it_writes_and_its_own_source_are_no_data():
    faults = run("""
def read():
    with open("a.txt", "a") as log, tempfile.NamedTemporaryFile() as scratch:
        log.write("more")
        warnings.warn("which reads the source")
        return open("a.txt").read(), open(scratch.name).read(), open("/dev/urandom", "rb").read(1)
""")
    assert (read_receipt(RECEIPT)["opened"], faults()) == ({}, [])


def test_a_file_that_changes_under_the_job_outdates_it_whichever_version_stays():
    faults = run("def read(): return open('a.txt').read(), os.system('printf 2 | env -i tee a.txt')")
    assert faults() == ["a.txt has changed"]
    write("a.txt", "1")
    assert faults() == ["a.txt has changed"]


def test_an_edit_that_keeps_size_and_date_is_run_and_not_its_old_bytecode(monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    for number in "12":
        run(f"def read(): return {number}")
        assert Path("results/a/out").read_text() == number
