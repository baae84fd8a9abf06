"""Weights and features as safetensors."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save

from refgames.storage.files import FORMAT_VERSION, atomic, check_version


def write_tensors(path: Path, tensors: Mapping[str, torch.Tensor]) -> None:
    on_host = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with atomic(path) as scratch:
        scratch.write_bytes(save(on_host, metadata={"format_version": str(FORMAT_VERSION)}))


def read_tensors(path: Path) -> dict[str, torch.Tensor]:
    with safe_open(path, framework="pt") as file:
        check_version(path, (file.metadata() or {}).get("format_version"))
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
