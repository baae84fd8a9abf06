"""Training state that outlives a killed job.

- If the latest checkpoint is damaged, the one before it is used.
- A checkpoint is used only with the settings, code, inputs and kind of device that wrote it. It also records which
  version of the inner loops ran, such as C or torch. A job that resumes with another says so.
- If the same job is started twice, the second process waits for the first. The file system must support POSIX locks.
- An output gets its final name only once it is wholly on disk, so a full disk leaves no half-written file.
"""

import io
import logging
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from refgames.runtime.errors import Mistake
from refgames.runtime.progress import progress
from refgames.runtime.seeds import random_states, restore_random_states
from refgames.storage.files import FORMAT_VERSION, atomic, check_version, short_digest

log = logging.getLogger(__name__)

State = dict[str, Any]
"""All that a training needs to go on, as tensors and plain values."""
_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class Checkpoints:
    """The last two states of one training job, each named by its step and checksum. At the end, the last one alone.

    Within `with`, a signal to stop is put off until the next `offer`, which saves and then exits.
    Without a folder, neither happens. `alike` are the folders of trainings that differ in length alone.
    """

    def __init__(
        self,
        folder: Path | None = None,
        every_s: float = 60,
        alike: Sequence[Path] = (),
        before_saving: Callable[[], None] = lambda: None,
    ) -> None:
        self.folder, self.every_s, self.alike, self.before_saving = folder, every_s, alike, before_saving
        self.resumed_after, self._has_looped = 0, False
        self.follows_a_schedule = False
        """Whether the steps so far depend on how many there will be, so that no other length can go on from them."""
        self._steps, self._kernels = 0, ["torch"]
        self._saved_at = time.monotonic()
        self._signal: int | None = None

    def __enter__(self) -> Self:
        self._handlers = {number: signal.signal(number, self._note) for number in _SIGNALS if self.folder}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    @property
    def kernels(self) -> str:
        """What did the arithmetic of all steps so far."""
        return ", then ".join(self._kernels)

    def resume(self, steps: int, kernels: str = "torch") -> tuple[int, State] | None:
        """The furthest whole checkpoint of a training of `steps`: the number of steps taken, and the state."""
        self._steps, self._kernels = steps, [kernels]
        found = {file for folder in (self.folder, *self.alike) for file in _files(folder) if _step(file) <= steps}
        for path in sorted(found, key=lambda file: (_step(file), file), reverse=True):
            if (state := self._load(path)) is None:
                continue
            if (scheduled_for := state.pop("scheduled_for", None)) not in (None, steps):
                log.info("not going on from %s, whose schedule was for %d steps", path, scheduled_for)
                continue
            self.follows_a_schedule |= scheduled_for is not None
            self.resumed_after, self._kernels = _step(path), state.pop("kernels")
            log.info("resuming after step %d", _step(path))
            if self._kernels[-1] != kernels and _step(path) < steps:
                log.warning("going on with the %s kernels, which round otherwise than %s", kernels, self._kernels[-1])
                self._kernels.append(kernels)
            return _step(path), state
        return None

    def offer(self, steps: int, state: Callable[[], State]) -> None:
        """Call between steps. Saves `state()` if it is time to, or if the job has been told to stop."""
        stopping = self._signal
        if stopping or time.monotonic() - self._saved_at >= self.every_s:
            self._save(steps, state())
        if stopping:
            log.info("stopped by %s after step %d", signal.Signals(stopping).name, steps)
            raise SystemExit(128 + stopping)

    def finish(self, steps: int, state: State) -> None:
        """Keep the last state, from which a longer training can go on."""
        self._save(steps, state, keep=1)

    def loop(self, steps: int, *parts: Any, loss: Callable[[int], Any] | None = None) -> Iterator[int]:
        """Count up to `steps`, from the last checkpoint. One holds the `parts`, and the global random generators.

        A part is a module, an optimiser or anything else with a `state_dict`, a random generator, a list or a dict.
        `loss` gives that of a step for the lines of progress, or a dict that holds it beside other measures.
        """
        # A forgotten scheduler would show only late in a training, where no rehearsal sees it.
        in_scope = (value for _, value in sorted(sys._getframe(1).f_locals.items()))
        schedulers = [value for value in in_scope if isinstance(value, torch.optim.lr_scheduler.LRScheduler)]
        every = [*map(_saved_as, (*parts, *schedulers)), (random_states, restore_random_states)]

        def state() -> State:
            buffer = io.BytesIO()
            torch.save([get() for get, _ in every], buffer)
            return {"parts": buffer.getvalue()}

        def restore(saved: State) -> None:
            values = torch.load(io.BytesIO(saved["parts"]), map_location=_on_this_jobs_card, weights_only=False)
            for (_, put), value in zip(every, values, strict=True):
                put(value)

        return self.count(steps, state, restore, loss=loss)

    def count(
        self,
        steps: int,
        state: Callable[[], State],
        restore: Callable[[State], None],
        kernels: str = "torch",
        loss: Callable[[int], Any] | None = None,
    ) -> Iterator[int]:
        """As `loop`, for a caller that gives its whole state as tensors and plain values."""
        if self._has_looped:
            raise Mistake("a step can resume only one loop: use `checkpoints` once, outside any other loop")
        self._has_looped = True
        with self:
            done, saved = self.resume(steps, kernels) or (0, {})
            if saved:
                restore(saved)
            for step in progress(range(steps), "training steps", done, loss):
                self.offer(step, state)
                yield step
            self.finish(steps, state())

    def _load(self, path: Path) -> State | None:
        try:
            content = path.read_bytes()
        except FileNotFoundError:  # its job is running, and has moved on
            return None
        if not path.stem.endswith(short_digest(content)):
            log.warning("checkpoint %s is torn, so it is dropped", path)
            path.unlink(missing_ok=True)
            return None
        state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        check_version(path, state.pop("format_version"))
        return state

    def _save(self, steps: int, state: State, keep: int = 2) -> None:
        if self.folder is None:
            return
        self.before_saving()
        buffer = io.BytesIO()
        about = {"kernels": self._kernels, "scheduled_for": self._steps if self.follows_a_schedule else None}
        torch.save({"format_version": FORMAT_VERSION, **about, **state}, buffer)
        with atomic(self.folder / f"{steps:012d}-{short_digest(buffer.getbuffer())}.pt") as scratch:
            scratch.write_bytes(buffer.getbuffer())
        for old in _files(self.folder)[:-keep]:
            old.unlink()
        self._saved_at = time.monotonic()

    def _note(self, number: int, _frame: object) -> None:
        self._signal = number


def _on_this_jobs_card(storage: Any, saved_on: str) -> Any:
    """torch would put it on the card that it was saved from, which may be another job's, or not be there."""
    return storage.cuda() if saved_on.startswith("cuda") and torch.cuda.is_available() else storage


def _saved_as(part: Any) -> tuple[Callable[[], Any], Callable[[Any], Any]]:
    """How to get its state, and how to restore that in place."""
    if isinstance(part, list):
        return part.copy, partial(part.__setitem__, slice(None))
    if isinstance(part, dict):
        return part.copy, part.update
    if isinstance(part, torch.nn.Module):
        return partial(_module_state, part), partial(_restore_module, part)
    if isinstance(part, np.random.Generator):
        return lambda: part.bit_generator.state, partial(setattr, part.bit_generator, "state")
    for get, restore in (("state_dict", "load_state_dict"), ("get_state", "set_state"), ("getstate", "setstate")):
        if hasattr(part, get):
            return getattr(part, get), getattr(part, restore)
    raise Mistake(f"checkpoints.loop cannot restore a {type(part).__name__}: keep it in a dict, and pass that")


def _module_state(module: torch.nn.Module) -> tuple[Any, ...]:
    """With what a `state_dict` lacks: which weights learn, gradients that add up, and attributes such as a mode."""
    weights = [(weight.requires_grad, weight.grad) for weight in module.parameters()]
    attributes = [
        {name: value for name, value in vars(part).items() if isinstance(value, int | float)}
        for part in module.modules()
    ]
    return module.state_dict(), weights, attributes


def _restore_module(module: torch.nn.Module, state: tuple[Any, ...]) -> None:
    state_dict, weights, attributes = state
    module.load_state_dict(state_dict)
    for weight, (learns, gradient) in zip(module.parameters(), weights, strict=True):
        weight.requires_grad_(learns).grad = gradient if gradient is None else gradient.to(weight.device)
    for part, saved in zip(module.modules(), attributes, strict=True):
        vars(part).update(saved)


def _files(folder: Path | None) -> list[Path]:
    return sorted(folder.glob("[0-9]*-*.pt")) if folder else []


def _step(file: Path) -> int:
    return int(file.name.partition("-")[0])
