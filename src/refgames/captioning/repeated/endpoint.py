"""A model behind an address that speaks OpenAI's protocol. Every reply is kept, so none is paid for twice.

A call that fails is tried six more times, after growing waits, and then stops the job.
"""

import json
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

from refgames.captioning.repeated.chat import Chat, Messages
from refgames.captioning.repeated.loop import Picture
from refgames.captioning.repeated.replay import as_address
from refgames.runtime.errors import UserError
from refgames.storage.files import read_json, short_digest, write_json

RETRIES = 6


class Endpoint(Chat):
    def __init__(self, player: Any, replies: Path) -> None:
        super().__init__(player.instructions, player.max_tokens)
        try:
            import openai
        except ModuleNotFoundError:
            raise UserError("a player with an address needs the package openai: install refgames[endpoints]") from None
        self.model, self.address, self.replies = player.model, player.address, replies
        # Never the client's own variables, or a key for one service would go to any other.
        self._key = os.environ.get(player.key_variable, "").strip() or "none given"
        self._client = openai.OpenAI(base_url=self.address, api_key=self._key, max_retries=RETRIES, timeout=300)
        self._client.organization = self._client.project = None
        self._failure, self._variable = openai.OpenAIError, player.key_variable
        self._address_of = lru_cache(64)(as_address)

    def reply(self, messages: Messages, drafts: int) -> list[str]:
        sent = [{"role": role, "content": self._content(parts)} for role, parts in messages]
        request = {"model": self.model, "messages": sent, "max_tokens": self.max_tokens, "temperature": min(drafts, 1)}
        return [self._ask(request | {"seed": seed}) for seed in range(drafts or 1)]

    def _content(self, parts: list[Any]) -> Any:
        if not any(isinstance(part, Picture) for part in parts):
            return "".join(parts)
        return [
            {"type": "image_url", "image_url": {"url": self._address_of(part)}}
            if isinstance(part, Picture)
            else {"type": "text", "text": part}
            for part in parts
        ]

    def _ask(self, request: Any) -> str:
        file = self.replies / f"{short_digest(json.dumps([self.address, request]).encode())}.json"
        if not file.is_file():
            try:
                text = self._client.chat.completions.create(**request).choices[0].message.content or ""
            except (self._failure, AttributeError, IndexError, TypeError) as error:
                cause = " ".join(str(error).replace(self._key, "[key]").split())[:300]
                mend = f"check the address, the model and the key in {self._variable}. The replies so far are kept"
                raise UserError(f"{self.address} gave no reply from {self.model} ({cause}): {mend}") from None
            write_json(file, {"reply": text.replace(self._key, "[key]")})
        return read_json(file)["reply"]
