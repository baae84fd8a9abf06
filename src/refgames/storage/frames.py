"""Data frames as Parquet and CSV."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from refgames.runtime.errors import UserError
from refgames.storage.files import FORMAT_VERSION, atomic, check_version, number_as_text, reading


def write_row_groups(path: Path, groups: Iterable[pa.Table]) -> None:
    """Write each table as a row group, so that neither writer nor reader holds more than one."""
    groups = iter(groups)
    first = next(groups)
    schema = first.schema.with_metadata({"format_version": str(FORMAT_VERSION)})
    with atomic(path) as scratch, pq.ParquetWriter(scratch, schema, compression="zstd") as writer:
        for group in chain([first], groups):
            if other := {*group.schema} ^ {*schema}:
                raise UserError(f"the parts of {path} differ in {min(field.name for field in other)}: write them apart")
            writer.write_table(group, row_group_size=max(len(group), 1))


def read_row_groups(path: Path) -> Iterator[pa.Table]:
    with _open(path) as file:
        for group in range(file.num_row_groups):
            yield file.read_row_group(group, use_threads=False)


def write_parquet(path: Path, frame: pd.DataFrame) -> None:
    """Writes a table, with its format version."""
    write_row_groups(path, [pa.Table.from_pandas(frame, preserve_index=False)])


def read_parquet(path: Path) -> pd.DataFrame:
    """Reads a table that refgames wrote, in any format version."""
    with _open(path) as file:
        return file.read(use_threads=False).to_pandas()


def _open(path: Path) -> pq.ParquetFile:
    with reading(path, pa.ArrowInvalid):
        file = pq.ParquetFile(path)
    version = (file.schema_arrow.metadata or {}).get(b"format_version")
    check_version(path, version and version.decode())
    return file


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    with atomic(path) as scratch:
        frame.assign(format_version=FORMAT_VERSION).to_csv(scratch, index=False, float_format=number_as_text)


def read_csv(path: Path, **options: Any) -> pd.DataFrame:
    with reading(path, ValueError):
        frame = pd.read_csv(path, **options)
    check_version(path, frame.pop("format_version").max() if "format_version" in frame else None)
    return frame


def stacked(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Joins tables end to end."""
    # An empty part has no column types, and would spoil the others'.
    return pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
