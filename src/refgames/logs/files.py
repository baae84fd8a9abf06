"""A log's rows, from any kind of file or from Python.

- CSV, TSV, JSON Lines, a JSON list, a table that pandas saved as JSON, or Parquet: A row per round.
- `work/packs/<pack>/records.parquet` or `work/recall/records.parquet` in a results folder: Many logs. The error message
  gives the `--where` options that pick one.
- The interaction JSON of the temporal paper's code: Its `target`, `message`, `guess` and `target_id`.
- An `Interaction` that EGG saved: Its `sender_input`; its `message`, as symbols or probabilities; its `message_length`;
  and `aux["acc"]`. It is read without EGG, and nothing in it is run.

A table's header can stand below title rows. What would be a guess is refused, with its line and the cause.
"""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from refgames.logs.cells import check_rounds, word
from refgames.logs.columns import EXPECTED, has_log_columns
from refgames.logs.options import MAX_ROUNDS, NONE, LogOptions
from refgames.runtime.errors import UserError
from refgames.storage.delimited import Record, plain_name, read_objects, read_rows, records_of
from refgames.storage.files import check_version

MAX_JSON_MB = 300


def read_records(source: Any, name: str, options: LogOptions) -> tuple[list[Record], LogOptions]:
    """The rows that have the values in `where`, and the options, with what a record of ours says of itself."""
    where = {plain_name(column): value for column, value in options.where.items()}
    if not isinstance(source, Path):
        rows = records_of(source, name)
    else:
        # The kind of file is told by its start, since EGG's has no extension.
        with source.open("rb") as file:
            start = file.read(1024)
        if start.startswith(b"PAR1"):
            return _read_parquet(source, where, options)
        rows = _read_file(source, start, options)
    wanted = (row for row in rows if all(_is_wanted(_cell(name, row.cells, key), where[key]) for key in where))
    found = list(islice(wanted, MAX_ROUNDS + 1))
    check_rounds(name, len(found))
    return found, options


def _read_file(path: Path, start: bytes, options: LogOptions) -> Iterator[Record]:
    if start.startswith((b"PK\x03\x04", b"\x80")):
        from refgames.logs.egg import read_interaction  # it alone needs torch

        return read_interaction(path)
    if re.match(rb"(\xef\xbb\xbf)?\s*(\[\s*)?\{", start) or path.suffix.casefold() in (".json", ".jsonl", ".ndjson"):
        if path.stat().st_size > MAX_JSON_MB * 1e6:
            raise UserError(f"{path} is over {MAX_JSON_MB} MB, which is the limit for JSON: analyse a part of it")
        return read_objects(path, _exchanges)
    return read_rows(path, partial(has_log_columns, options=options), EXPECTED)


def _exchanges(value: dict[str, Any]) -> dict[str, Any] | None:
    """The temporal paper's code numbers them, in the keys of one object."""
    if all(isinstance(held, dict) and re.fullmatch(r"\D*\d+", key) for key, held in value.items()):
        return dict(sorted(value.items(), key=lambda item: int(re.sub(r"\D", "", item[0]))))
    return None


def _is_wanted(cell: Any, value: str) -> bool:
    return word(str(cell)).casefold() == word(value).casefold()


def _cell(source: Path | str, cells: Mapping[str, Any], column: str) -> Any:
    if column not in cells:
        raise UserError(f"--where: {source} has no column {column}: use one of {', '.join(filter(None, cells))}")
    return cells[column]


def _read_parquet(path: Path, where: Mapping[str, str], options: LogOptions) -> tuple[list[Record], LogOptions]:
    """Rows are chosen and counted before the targets and messages are read, since records hold millions."""
    try:
        file = pq.ParquetFile(path)
        names = {plain_name(name): name for name in file.schema_arrow.names}
        # The workflow's records start with the columns that tell their logs apart.
        keys = list(takewhile("target".__ne__, names))
        if "target" in names and {"eval_env", "trained"} <= set(keys):
            where = {"trained": "true", **where}
        else:
            keys = []
        if version := (file.schema_arrow.metadata or {}).get(b"format_version"):
            check_version(path, version.decode())
        chosen = file.read([_cell(path, names, key) for key in {*keys, *where}])
        chosen = chosen.replace_schema_metadata().to_pandas().rename(columns=plain_name)  # without a saved index
        for key, value in where.items():
            chosen = chosen[chosen[key].isin([cell for cell in chosen[key].unique() if _is_wanted(cell, value)])]
        if choices := {key: chosen[key].unique() for key in keys if chosen[key].nunique() > 1}:
            example = " ".join(f"--where {key}={values[0]}" for key, values in choices.items())
            listed = "; ".join(f"{key} is {', '.join(map(str, values))}" for key, values in choices.items())
            raise UserError(f"{path} holds several logs ({listed}): pick one, as with {example}")
        numbers = chosen.index.to_numpy() if where else range(file.metadata.num_rows)
        check_rounds(path, len(numbers))
        if keys:
            names.pop("candidates", None)  # which are most of a record
        table = file.read(list(names.values())).rename_columns(list(names))
        cells = table.take(pa.array(numbers, "int64")).to_pylist()
    except (pa.ArrowException, TypeError) as error:
        raise UserError(f"{path} cannot be read as Parquet: {error}") from None
    if keys and cells and not options.eos:
        ending = {"eos": "0"} if cells[0].get("end_symbol") else {"padding": options.padding or NONE}
        options = options.model_copy(update=ending | {"target": options.target or ["target"], "one_hot": False})
    return [Record(f"row {number + 1}", row) for number, row in zip(numbers, cells, strict=True)], options
