"""Weights and features as safetensors, and what a user's step returns as a file of torch's."""

import json
import pickle
from collections.abc import Mapping
from operator import methodcaller
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from pydantic_core import to_json
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from refgames.storage.files import FORMAT_VERSION, atomic, check_version, reading

_TORCHS_TYPES = [*map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split())]  # noqa: SIM905


def write_tensors(path: Path, tensors: Mapping[str, torch.Tensor], about: Mapping[str, Any] = {}) -> None:
    """Writes tensors to a safetensors file, with its format version.

    Each entry of `about` goes into the file's metadata, as JSON.
    """
    # Copies, since safetensors refuses tensors that share memory, as tied weights do.
    on_host = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    metadata = {key: to_json(value).decode() for key, value in {"format_version": FORMAT_VERSION, **about}.items()}
    content = save(on_host, metadata)
    # It writes the metadata in a random order, and equal weights should be equal files.
    end = 8 + int.from_bytes(content[:8], "little")
    header = to_json(json.loads(content[8:end]) | {"__metadata__": metadata}).ljust(end - 8)
    with atomic(path) as scratch, scratch.open("wb") as file:
        file.writelines([content[:8], header, memoryview(content)[end:]])


def read_tensors(path: Path) -> dict[str, torch.Tensor]:
    """Reads the tensors of a safetensors file that refgames wrote."""
    with open_tensors(path) as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)


def open_tensors(path: Path) -> Any:
    """To read them one at a time, by `keys` and `get_tensor`."""
    read_about(path)
    return safe_open(path, framework="pt")


def read_about(path: Path) -> dict[str, Any]:
    """Reads the description that was stored with some tensors. Files of format version 1 do not say.

    A file of weights says what it holds in its safetensors metadata, as JSON. A file of the temporal study holds a pack
    of many pairs: `settings` gives their settings, and `runs` gives each pair's coordinates, in the order of the
    weights. The file of a speaker or listener has `role`, `seed` and `settings`.
    """
    with reading(path, SafetensorError), safe_open(path, framework="pt") as file:
        metadata = file.metadata() or {}
    check_version(path, metadata.pop("format_version", None))
    return {key: json.loads(text) for key, text in metadata.items()}


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """torch writes a tensor straight from its memory, but would make several copies of an array."""
        if type(value) is np.ndarray and value.nbytes > 1e6 and value.dtype in _TORCHS_TYPES:
            whole = value if value.flags.forc and value.flags.writeable else value.copy()
            return methodcaller("numpy", force=True), (torch.from_numpy(whole),)
        return NotImplemented


def write_object(path: Path, content: Mapping[str, Any]) -> None:
    """Whatever Python can pickle. torch is given the open file, since it would write a file's name into it."""
    with atomic(path) as scratch, scratch.open("wb") as file:
        pickling: Any = SimpleNamespace(Pickler=_Pickler, __name__="pickle")
        torch.save({"format_version": FORMAT_VERSION, **content}, file, pickling, pickle_protocol=4)


def read_object(path: Path, device: str = "cpu", mapped: bool = False) -> dict[str, Any]:
    """Like any pickle it can run code, so it is only for a user's own results. `mapped` tensors stay on disk."""
    content = torch.load(path, map_location=device, weights_only=False, mmap=mapped)
    check_version(path, content.pop("format_version", None))
    return content
