"""Interactions as EGG (Kharitonov et al., 2019) saves them, read without EGG and without running code from the file."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from refgames.logs.cells import check_rounds
from refgames.runtime.errors import UserError
from refgames.storage.delimited import Record, records_of


class _Interaction:
    """Takes the fields of EGG's class."""

    sender_input = message = message_length = aux = None


def read_interaction(path: Path) -> Iterator[Record]:
    saved = _load(path)
    inputs, messages = saved.sender_input, saved.message
    for name, field in (("sender_input", inputs), ("message", messages)):
        if not isinstance(field, Tensor) or not field.dim() or not field.numel():
            raise UserError(f"{path} holds no {name}: have EGG's logging strategy store it")
    check_rounds(path, len(messages))
    if len(inputs) != len(messages):
        raise UserError(f"{path} has {len(inputs)} sender inputs, but {len(messages)} messages")
    cells = {"sender_input": _attributes(path, inputs), "message": _symbols(path, messages)}
    accuracy = saved.aux.get("acc") if isinstance(saved.aux, dict) else None
    for name, field in (("message_length", saved.message_length), ("acc", accuracy)):
        if isinstance(field, Tensor) and field.numel() == len(messages):
            cells[name] = field.flatten()
    return records_of(cells, str(path), "round")


def _load(path: Path) -> Any:
    try:
        with torch.serialization.safe_globals([(_Interaction, "egg.core.interaction.Interaction")]):
            saved = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise anything
        if other := re.search(r"GLOBAL ([\w.]+)", str(error)):
            mend = "keep only tensors in it"
            raise UserError(f"{path} would need to run {other[1]}, so it is not read: {mend}") from None
        raise UserError(f"{path} is not a whole file of EGG's. If it is a spreadsheet, save it as CSV") from None
    if not isinstance(saved, _Interaction):
        raise UserError(f"{path} holds a {type(saved).__name__}, and not one of EGG's interactions")
    return saved


def _attributes(path: Path, inputs: Tensor) -> Tensor:
    is_one_hot = ((inputs == 0) | (inputs == 1)).all() and (inputs.sum(-1) == 1).all()
    if inputs.dim() > 2 and inputs.shape[1] > 1 and not is_one_hot:
        raise UserError(f"{path}: sender_input holds {inputs.shape[1]} objects a round: keep the target alone")
    return inputs.reshape(len(inputs), -1).double()


def _symbols(path: Path, messages: Tensor) -> Tensor:
    """Gumbel-softmax games give each symbol as shares of the vocabulary."""
    if messages.dim() > 1 and messages.is_floating_point() and ((messages.sum(-1) - 1).abs() < 1e-2).all():
        messages = messages.argmax(-1)
    if messages.dim() > 2 or (messages != messages.long()).any():
        raise UserError(f"{path}: message holds neither symbols nor their probabilities")
    return messages.long().reshape(len(messages), -1)
