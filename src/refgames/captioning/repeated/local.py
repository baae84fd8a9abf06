"""A chat or vision-language model on this machine. It reads only what a prompt adds to the one before.

It keeps the keys and values of its last prompt, and so reads each picture and each turn only once.
"""

import inspect
import re
from functools import lru_cache
from itertools import groupby
from operator import eq
from pathlib import Path
from typing import Any

import torch
from PIL.Image import radial_gradient
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, AutoProcessor, DynamicCache

from refgames.captioning.pretrained.loading import load_model, text_positions
from refgames.captioning.repeated.chat import LABELS, Chat, Messages
from refgames.captioning.repeated.loop import Picture
from refgames.decoding.core import end_tokens
from refgames.runtime.errors import UserError


class Local(Chat):
    def __init__(self, folder: Path, instructions: str | None, max_tokens: int, device: str = "cpu") -> None:
        super().__init__(instructions, max_tokens)
        self.sees = hasattr(AutoConfig.from_pretrained(folder), "vision_config")
        self.model = load_model(AutoModelForImageTextToText if self.sees else AutoModelForCausalLM, folder, device)
        self.processor = AutoProcessor.from_pretrained(folder)
        self.tokenizer = getattr(self.processor, "tokenizer", self.processor)
        if not self.processor.chat_template:
            raise UserError(f"{folder} is neither a dual encoder nor a model with a chat template: choose another")
        if hasattr(scaler := getattr(self.processor, "image_processor", None), "do_image_splitting"):
            scaler.do_image_splitting = False  # type: ignore[union-attr]
        self._special = re.compile("|".join(map(re.escape, self.tokenizer.get_added_vocab())) or "$^")
        self._ends = torch.tensor(end_tokens(self.model.generation_config.eos_token_id), device=device)
        self._cache_name = "cache" if "cache" in inspect.signature(self.model.forward).parameters else "past_key_values"
        self._cache, self._items = DynamicCache(), list[Any]()
        # Before each token or picture that has been read: the length of the cache, and the next position.
        self._marks = [(0, 0)]
        self._view, self._features = lru_cache(32)(self._look), list[Any]()
        if self.sees:
            self._encode = self.model.base_model.get_image_features
            self.model.base_model.get_image_features = self._encode_once
        self._check()

    def scores(self, messages: Messages, count: int) -> list[float]:
        """The log-probability that the reply starts with each label."""
        log_probs = self.read(messages).log_softmax(0)
        spellings = (self.tokenizer([label, f" {label}"], add_special_tokens=False)["input_ids"] for label in LABELS)
        return [log_probs[[*{tokens[-1] for tokens in next(spellings)}]].logsumexp(0).item() for _ in range(count)]

    def reply(self, messages: Messages, drafts: int) -> list[str]:
        rows, said = drafts or 1, []
        logits = self.read(messages).expand(rows, -1)
        self._cache.batch_repeat_interleave(rows)
        ended = torch.zeros(rows, 1, dtype=torch.bool, device=logits.device)
        for step in range(self.max_tokens):
            tokens = logits.softmax(1).multinomial(1) if drafts else logits.argmax(1, keepdim=True)
            ended |= torch.isin(tokens, self._ends)
            said.append(tokens.masked_fill(ended, -1))
            if ended.all():
                break
            logits = self._forward({"input_ids": tokens}, self._marks[-1][1] + step)[0]
        self._cache.batch_select_indices(torch.tensor([0]))
        kept = [[token for token in row if token >= 0] for row in torch.cat(said, 1).tolist()]
        return self.tokenizer.batch_decode(kept, skip_special_tokens=True)

    def read(self, messages: Messages) -> Tensor:
        """The logits of the reply's first token."""
        items = self._items_of(messages)
        kept = [*map(eq, self._items, items[:-1]), False].index(False)
        del self._marks[kept + 1 :]
        self._cache.crop(self._marks[-1][0] - self._cache.get_seq_length())
        self._items = items[:kept]
        for is_text, run in groupby(items[kept:], lambda item: isinstance(item, int)):
            for piece in [[*run]] if is_text else [[picture] for picture in run]:
                length, position = self._marks[-1]
                inputs, self._features = ({"input_ids": torch.tensor([piece])}, []) if is_text else self._view(piece[0])
                logits, following = self._forward(inputs, position)
                self._marks += [(length + count, position + count) for count in range(1, len(piece))]
                self._marks.append((self._cache.get_seq_length(), following))
                self._items += piece
        return logits[0]

    def whole(self, messages: Messages) -> Any:
        """The prompt as the model's own `generate` takes it."""
        return self._templated(messages, tokenize=True, return_dict=True, return_tensors="pt").to(self.model.device)

    def _templated(self, messages: Messages, tokenize: bool, **options: Any) -> Any:
        def content(part: Any) -> dict[str, Any]:
            if not isinstance(part, Picture):
                return {"type": "text", "text": self._special.sub(" ", part)}  # a person's words stay words
            if not self.sees:
                raise UserError(f"a {type(self.model).__name__} cannot see: give it the control `blind` alone")
            return {"type": "image", "image": tokenize and part.open()}  # type: ignore[misc]

        chat: Any = [{"role": role, "content": [*map(content, parts)]} for role, parts in messages]
        for message in () if self.sees else chat:
            message["content"] = "".join(part["text"] for part in message["content"])
        return self.processor.apply_chat_template(chat, add_generation_prompt=True, tokenize=tokenize, **options)

    def _items_of(self, messages: Messages) -> list[Any]:
        """The prompt as tokens, with a picture in the place of the tokens that will stand for it."""
        text = self._templated(messages, tokenize=False)
        first, *others = text.split(self.processor.image_token) if self.sees else [text]
        lacks_start = self.sees and not text.startswith(self.tokenizer.bos_token or "")
        items = self.tokenizer(first, add_special_tokens=lacks_start)["input_ids"]
        pictures = (part for _, parts in messages for part in parts if isinstance(part, Picture))
        for picture, following in zip(pictures, others, strict=True):
            items += [picture, *self.tokenizer(following, add_special_tokens=False)["input_ids"]]
        return items

    def _look(self, picture: Any) -> tuple[dict[str, Tensor], list[Any]]:
        """The model's inputs for a picture alone, and a list that will keep its features."""
        options = {"text": self.processor.image_token, "add_special_tokens": False, "return_tensors": "pt"}
        inputs = self.processor(images=[picture.open()], **options)
        return {name: tensor for name, tensor in inputs.items() if name != "attention_mask"}, []

    def _encode_once(self, *arguments: Any, **keywords: Any) -> Any:
        self._features[:] = self._features or [self._encode(*arguments, **keywords)]
        return self._features[0]

    def _forward(self, inputs: dict[str, Tensor], position: int) -> tuple[Tensor, int]:
        """The last logits, and the next position. Some models place a picture's tokens on a grid."""
        inputs = {name: tensor.to(self.model.device) for name, tensor in inputs.items()}
        tokens = inputs["input_ids"]
        if self._cache.get_seq_length() + tokens.shape[1] > (limit := text_positions(self.model)):
            raise UserError(f"the game so far is longer than the {limit:,} tokens that the model reads: choose another")
        positions = torch.arange(tokens.shape[1], device=tokens.device).expand_as(tokens)
        if "image_grid_thw" in inputs:
            positions = self.model.base_model.get_rope_index(**inputs)[0]
        inputs |= {"position_ids": position + positions, self._cache_name: self._cache}
        logits = self.model(**inputs, use_cache=True, logits_to_keep=1).logits
        return logits[:, -1].float(), position + int(positions.max()) + 1

    def _check(self) -> None:
        picture = [Picture(lambda: radial_gradient("L").convert("RGB"))] * self.sees
        messages: Messages = [("user", ["Here: ", *picture, "What is it?"])]
        at_once = self.model(**self.whole(messages), use_cache=False).logits[0, -1]
        if not torch.allclose(self.read(messages), at_once.float(), atol=0.01):
            mend = "serve it, as with `transformers serve`, and give its address"
            raise UserError(f"a {type(self.model).__name__} reads a prompt in pieces otherwise than at once: {mend}")
