"""Training state that outlives a killed job."""

import hashlib
import io
import logging
import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import torch

from refgames.storage.files import FORMAT_VERSION, atomic, check_version, checksum

log = logging.getLogger(__name__)

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class Checkpoints:
    """The last two states of one training job, each named by its step and checksum.

    Within `with`, a signal to stop is put off until the next `offer`, which saves and then exits.
    Without a folder, nothing is saved.
    """

    def __init__(self, folder: Path | None = None, every_s: float = 60) -> None:
        self.folder = folder
        self.every_s = every_s
        self._saved_at = time.monotonic()
        self._signal: int | None = None

    def __enter__(self) -> Self:
        self._handlers = {number: signal.signal(number, self._note) for number in _SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def latest(self) -> tuple[int, dict[str, Any]] | None:
        """The number of steps taken and the state, from the newest checkpoint that is whole."""
        for path in reversed(self._files()):
            step, digest = path.stem.split("-")
            if not checksum(path).startswith(digest):
                log.warning("checkpoint %s is torn, so it is dropped", path)
                path.unlink()
                continue
            state = torch.load(path, map_location="cpu", weights_only=True)
            check_version(path, state.pop("format_version"))
            log.info("resuming after step %d", int(step))
            return int(step), state
        return None

    def offer(self, steps: int, state: Callable[[], dict[str, Any]]) -> None:
        """Call between steps. Saves `state()` if it is time to, or if the job has been told to stop."""
        stopping = self._signal
        if stopping or time.monotonic() - self._saved_at >= self.every_s:
            self._save(steps, state())
        if stopping:
            log.info("stopped by %s after step %d", signal.Signals(stopping).name, steps)
            raise SystemExit(128 + stopping)

    def _save(self, steps: int, state: dict[str, Any]) -> None:
        if self.folder is None:
            return
        buffer = io.BytesIO()
        torch.save({"format_version": FORMAT_VERSION, **state}, buffer)
        digest = hashlib.sha256(buffer.getbuffer()).hexdigest()[:16]
        with atomic(self.folder / f"{steps:012d}-{digest}.pt") as scratch:
            scratch.write_bytes(buffer.getbuffer())
        for old in self._files()[:-2]:
            old.unlink()
        self._saved_at = time.monotonic()

    def _files(self) -> list[Path]:
        return sorted(self.folder.glob("[0-9]*-*.pt")) if self.folder else []

    def _note(self, number: int, _frame: object) -> None:
        self._signal = number
