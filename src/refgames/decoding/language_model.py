"""A model of the transformers library as a step function."""

import inspect
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from refgames.decoding.core import State


class LanguageModel:
    """For a model that continues its prompt, which may hold images.

    A state is the logits after the prompt, until the first step has used them; the attention mask; and each layer's
    keys and values.
    """

    def __init__(self, model: Any) -> None:
        self.model, self._takes = model, inspect.signature(model.forward).parameters
        self._cache = "cache" if "cache" in self._takes else "past_key_values"  # renamed within transformers 5
        if model.config.is_encoder_decoder or not {self._cache, "position_ids"} <= set(self._takes):
            raise ValueError(f"{type(model).__name__} does not continue a prompt from keys, values and positions")

    @torch.no_grad()
    def start(self, input_ids: Tensor, attention_mask: Tensor | None = None, **inputs: Any) -> State:
        """Read the prompts, as a tokenizer or a processor gives them. The state serves any number of searches."""
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        if not mask[:, -1].all():
            raise ValueError("the prompts are padded on the right: use padding_side='left'")
        logits, held = self._forward(input_ids, mask, (), **inputs)
        if any(part.shape[2] != mask.shape[1] for part in held):
            raise ValueError(
                f"{type(self.model).__name__} keeps more than its prompt's tokens, so positions are unknown"
            )
        return logits, mask, *held

    def step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        """The first step ignores its tokens, since the prompt stands in for `bos`."""
        logits, mask, *held = state
        if not logits.shape[1]:
            mask = pad(mask, (0, 1), value=1)
            logits, held = self._forward(tokens[:, None], mask, tuple(held))
        return logits.log_softmax(1, torch.promote_types(logits.dtype, torch.float32)), (logits[:, :0], mask, *held)

    def _forward(self, tokens: Tensor, mask: Tensor, held: State, **inputs: Any) -> tuple[Tensor, list[Tensor]]:
        from transformers import DynamicCache

        # Without the model's configuration the cache keeps every position, and a sliding window is left to the mask.
        # It copies what it is given, so it is given nothing at first.
        layers = list(zip(held[::2], held[1::2], strict=True))
        cache = DynamicCache([(keys[:, :, :0], values[:, :, :0]) for keys, values in layers])
        for layer, own in zip(cache.layers, layers, strict=True):
            layer.keys, layer.values = own
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
        inputs |= {self._cache: cache} | ({"logits_to_keep": 1} if "logits_to_keep" in self._takes else {})
        out = self.model(input_ids=tokens, attention_mask=mask, position_ids=positions, use_cache=True, **inputs)
        return out.logits[:, -1], [part for layer in cache.layers for part in (layer.keys, layer.values)]
