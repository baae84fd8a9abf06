"""What a step or a table returns is kept whole, or else refused by name."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from plans import own_study, run_without_snakemake

from refgames import UserError
from refgames.storage.tensors import read_object, write_object
from refgames.study.rows import rows_of, with_index

AT = {"seed": 3}


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        ({"a": torch.ones(()), 2: "b"}, {"a": [1], "2": ["b"]}),
        ({"a": np.arange(2), "b": torch.eye(2).bfloat16(), "c": 5}, {"a": [0, 1], "b": [[1, 0], [0, 1]], "c": [5, 5]}),
        ([{"seed": 3, "a": 1}], {"a": [1]}),
        (pd.DataFrame({"a": {"red": 1}}), {"index": ["red"], "a": [1]}),
        (pd.DataFrame({"a": [7, 6]}).sort_values("a"), {"index": [1, 0], "a": [6, 7]}),
        (pd.DataFrame({"a": [7], "b": [1]}).set_index("b", drop=False), {"b": [1], "a": [7]}),
        (pd.Series({"a": 1, "b": 2}), {"a": [1], "b": [2]}),
        (
            pd.DataFrame({"k": [0], "x": [1]}).groupby("k").agg({"x": ["min", "max"]}),
            {"k": [0], "x min": [1], "x max": [1]},
        ),
        (pd.Series({10: 0.5}, name="a").rename_axis("step"), {"step": [10], "a": [0.5]}),
    ],
)
def test_every_column_and_index_is_kept(returned, expected):
    rows = rows_of(returned, AT)
    assert list(rows.to_dict("list").items()) == [("seed", [3] * len(rows)), *expected.items()]


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ([{"seed": 3}, {"seed": 4}], "its column seed holds other values than its coordinate"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "two columns named a"),
        ({1: 1, "1": 2}, "two columns named 1"),
        (pd.DataFrame({"a": [1]}, pd.Index([2], name="a")), "its index and a column are both named a"),
        ({"format_version": 9}, "a column format_version, and the results have their own"),
        ({"a": [1, 2], "b": [1]}, r"differ in length \(a has 2, b has 1\)"),
        ([{"a": 1}, {"a": "n/a"}], "its column a holds a value of the type int and a value of the type str"),
        ({"a": 1, "net": torch.nn.ReLU()}, "its column net holds a value of the type ReLU"),
        (0.5, "no rows, but a value of the type float"),
    ],
)
def test_what_could_not_be_kept_is_named(returned, message):
    with pytest.raises(UserError, match=message):
        rows_of(returned, AT)


def test_a_table_keeps_its_index_unless_a_column_names_its_rows():
    frame = pd.DataFrame({"seed": [1, 0], "x": [0.2, 0.1]}).sort_values("x")
    assert [list(with_index(each, ["seed"])) for each in (frame, frame[["x"]])] == [["seed", "x"], ["index", "x"]]


SOURCE = """
import pandas as pd
class Settings(Section):
    seeds: list[int] = [0, 1]
@step(over="seeds")
def runs(seed): return {"=cmd()": "@x", "id": 12345678901234567, "self": "a", "count": %s}
@table
def whole(runs): return runs[["id", "count"]]
"""


def test_a_spreadsheet_gets_whole_numbers_in_full_and_no_formula(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_without_snakemake(own_study(SOURCE % "98765432109876 if seed else None"), "mine")
    runs, whole = (
        [*csv.reader(Path("results/paper/mine", name).read_text().splitlines())]
        for name in ("runs.csv", "tables/whole.csv")
    )
    assert (runs[0][1], runs[2][1:5]) == ("'=cmd()", ["'@x", "12345678901234567", "a", "98765432109876"])
    assert whole[2] == ["12345678901234567", "98765432109876"]


def test_jobs_that_disagree_on_a_column_are_told_so(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=r"runs at seed = 1: .* its column count holds .* int and .* str"):
        run_without_snakemake(own_study(SOURCE % "'failed' if seed else 1"), "mine")


def test_large_arrays_come_back_as_they_were(tmp_path):
    whole = np.random.default_rng(0).random((600, 600))
    (fixed := whole.copy()).flags.writeable = False
    arrays = [whole, whole.T, whole[::-1], fixed, whole.astype("U8"), whole.astype(np.uint32)]
    write_object(tmp_path / "file", {"value": [*arrays, pd.DataFrame(whole)]})
    *found, frame = read_object(tmp_path / "file")["value"]
    for before, after in zip(arrays, found, strict=True):
        np.testing.assert_array_equal(after, before, strict=True)
    assert frame.equals(pd.DataFrame(whole))


def test_a_large_array_is_stored_without_a_copy(tmp_path):
    code = """
import numpy, pathlib, resource, sys
from refgames.storage.tensors import write_object
array = numpy.random.rand(12_500_000)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
write_object(pathlib.Path(sys.argv[1]), {"value": {"features": array}})
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""
    assert int(subprocess.check_output([sys.executable, "-c", code, tmp_path / "file"])) < 20_000  # kB
    assert (tmp_path / "file").stat().st_size < 101e6
