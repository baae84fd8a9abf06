"""A model of the transformers library as a step function."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from refgames.decoding.core import State


class LanguageModel:
    """Lets our decoders run on a model of the library transformers.

    For a model that continues its prompt, which may hold images, or that also attends to `encoder_hidden_states`.

    A state is the logits after the prompt, until the first step has used them; the attention mask; the encoder's
    states, if any; and each layer's keys and values, first for the tokens and then for those states.

    Prompts of several lengths must be padded on the left. Every beam that a step works on holds a copy of its prompt's
    keys and values, so give the decoder a lower `chunk_rows` if a large model runs out of memory. Some models, such as
    BLIP, have a text decoder that attends to a separate encoder. For those, pass the text decoder as the model, and
    give `start` the `encoder_hidden_states`. `LanguageModel` does not suit a model that gives an image's tokens
    positions in two dimensions, such as Qwen2-VL.
    """

    def __init__(self, model: Any) -> None:
        self.model, self._takes = model, inspect.signature(model.forward).parameters
        self._cache = "cache" if "cache" in self._takes else "past_key_values"  # renamed within transformers 5
        if model.config.is_encoder_decoder or self._cache not in self._takes:
            raise ValueError(f"{type(model).__name__} does not continue a prompt from its keys and values")
        layer_kinds = getattr(model.config.get_text_config(), "layer_types", None) or ()
        if not all("attention" in kind and "linear" not in kind for kind in layer_kinds):
            raise ValueError(f"{type(model).__name__} has layers that keep more than keys and values")
        if any(hasattr(module, "get_rope_index") for module in model.modules()):
            raise ValueError(f"{type(model).__name__} numbers an image's positions in its own way")

    @torch.no_grad()
    def start(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        encoder_hidden_states: Tensor | None = None,
        **inputs: Any,
    ) -> State:
        """Read the prompts, as a tokenizer or a processor gives them. The state serves any number of searches."""
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        if not mask[:, -1].all():
            raise ValueError("the prompts are padded on the right: use padding_side='left'")
        seen = mask[:, :0] if encoder_hidden_states is None else encoder_hidden_states
        logits, held = self._forward(input_ids, mask, seen, [], **inputs)
        return logits, mask, seen, *held

    def step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        """The first step ignores its tokens, since the prompt stands in for `bos`."""
        logits, mask, seen, *held = state
        if not logits.shape[1]:
            mask = pad(mask, (0, 1), value=1)
            logits, held = self._forward(tokens[:, None], mask, seen, held)
        log_probs = logits.log_softmax(1, torch.promote_types(logits.dtype, torch.float32))
        return log_probs, (logits[:, :0], mask, seen, *held)

    @staticmethod
    def join(states: Sequence[State]) -> State:
        """One state from several that were started apart. The shorter prompts are padded on the left."""

        def padded(parts: Sequence[Tensor]) -> Tensor:
            axis = 2 if parts[0].dim() == 4 else 1
            longest, later_axes = max(part.shape[axis] for part in parts), (0, 0) * (parts[0].dim() - axis - 1)
            return torch.cat([pad(part, (*later_axes, longest - part.shape[axis], 0)) for part in parts])

        return tuple(map(padded, zip(*states, strict=True)))

    def _forward(
        self, tokens: Tensor, mask: Tensor, seen: Tensor, held: list[Tensor], **inputs: Any
    ) -> tuple[Tensor, list[Tensor]]:
        from transformers import EncoderDecoderCache

        if seen.shape[1]:
            caches = [_cache_of(held[: len(held) // 2]), _cache_of(held[len(held) // 2 :])]
            inputs |= {"encoder_hidden_states": seen, self._cache: EncoderDecoderCache(*caches)}
        else:
            caches = [inputs.setdefault(self._cache, _cache_of(held))]
        if "position_ids" in self._takes:
            inputs["position_ids"] = (mask.cumsum(1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
        elif not mask.all():
            raise ValueError(f"{type(self.model).__name__} takes no positions, so its prompts must have one length")
        inputs |= {"logits_to_keep": 1} if "logits_to_keep" in self._takes else {}
        logits = self.model(input_ids=tokens, attention_mask=mask, use_cache=True, **inputs).logits[:, -1]
        return logits, [part for cache in caches for layer in cache.layers for part in (layer.keys, layer.values)]


def _cache_of(held: list[Tensor]) -> Any:
    from transformers import DynamicCache

    # Without the model's configuration the cache keeps every position, and a sliding window is left to the mask.
    # It copies what it is given, so it is given nothing at first.
    layers = list(zip(held[::2], held[1::2], strict=True))
    cache = DynamicCache([(keys[:, :, :0], values[:, :, :0]) for keys, values in layers])
    for layer, own in zip(cache.layers, layers, strict=True):
        layer.keys, layer.values = own
    return cache
