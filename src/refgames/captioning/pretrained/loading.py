"""A pretrained model, whole and ready to run.

Under `bfloat16`, probabilities are still summed in 32 bits, and the fluency model reads each text on its own. A CPU
ignores the setting, and so do the ResNets and the `caption_encoder`.
"""

import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers.utils import logging as transformers_logging

from refgames.captioning.models import require_weights
from refgames.runtime.errors import UserError


def load_plain(kind: Any, folder: Path, device: str, bfloat16: bool = False, unused: tuple[str, ...] = ()) -> Any:
    """`kind` is one of transformers' `AutoModel` classes. Weights whose names start as in `unused` may be missing."""
    require_weights(folder)
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    dtype = torch.bfloat16 if bfloat16 and device != "cpu" else torch.float32
    model, loaded = kind.from_pretrained(folder, dtype=dtype, output_loading_info=True)
    # Transformers fills them with random numbers.
    if missing := sorted(name for name in loaded["missing_keys"] if not name.startswith(unused)):
        raise UserError(f"as a {type(model).__name__} it lacks weights, such as {missing[0]}: choose another model")
    return model.to(device).eval()


def text_positions(model: Any) -> int:
    """The most tokens that it can read. RoBERTa and its kin number them from after the padding token's own number."""
    for name, table in model.named_modules():
        if name.endswith("position_embeddings") and getattr(table, "padding_idx", None) is not None:
            return len(table.weight) - table.padding_idx - 1
    config = model.config.get_text_config()
    stated = (getattr(config, key, None) or 0 for key in ("max_position_embeddings", "max_seq_len"))
    return min((count for count in stated if count > 0), default=sys.maxsize)


def load_model(kind: Any, folder: Path, device: str, bfloat16: bool = False) -> Any:
    """Faster on a CPU than `load_plain`, and rounded otherwise."""
    model = load_plain(kind, folder, device, bfloat16).requires_grad_(False)
    if device == "cpu" and torch.backends.mkldnn.is_available():
        for layer in model.modules():
            if type(layer) is nn.Linear:
                layer.forward = _PackedLinear(layer)  # type: ignore[method-assign, assignment]
    return model


class _PackedLinear:
    """The product by oneDNN, as torch's compiler would take it. On AMD's processors it is twice as fast as MKL's."""

    def __init__(self, layer: nn.Linear) -> None:
        self.weight, self.bias = torch.ops.mkldnn._reorder_linear_weight(layer.weight), layer.bias

    def __call__(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "none", [], "")
