"""Optional C kernels for the CPU. Each has a torch version, so nothing needs a compiler.

A job builds its C code with the compiler that the variable `CC` names, or else with `cc`. It asks for strict
arithmetic, which overrides options such as `-ffast-math` and the defaults of Intel's `icx`. It then compares every C
function with torch on a small example. A library that passes is kept in `~/.cache/refgames`, or under `XDG_CACHE_HOME`,
for later jobs with the same source, compiler and kind of processor. Those jobs compare it again, and you may delete it
at any time. If C and torch differ, or there is no compiler, everything runs in torch, more slowly, and the job's log
says why.
"""

import ctypes
import hashlib
import inspect
import logging
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import cache, partial
from pathlib import Path

import torch

log = logging.getLogger(__name__)

# The kernels round by adding a large number and taking it away, which a compiler's "fast" arithmetic leaves out.
_STRICT = ["-fno-fast-math", "-fno-unsafe-math-optimizations"]
_FLAGS = ["-O3", "-march=native", *_STRICT, "-fno-trapping-math", "-fopenmp-simd", "-shared", "-fPIC"]
_TOLERANCE = 1e-4

# Puts every kernel of a module to work, by way of `library_for`, and names each result.
Exercise = Callable[[], Iterator[tuple[str, torch.Tensor]]]
_on_exercise: ContextVar[tuple["Library | None", ...]] = ContextVar("on_exercise", default=())


class Library:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    def call(self, name: str, *arguments: int | torch.Tensor | None) -> None:
        """Integers are passed as `long`, tensors, which must be contiguous, as pointers, and None as NULL."""
        getattr(self._library, name)(*map(_as_c, arguments))


def library_for(exercise: Exercise, tensor: torch.Tensor) -> Library | None:
    """The kernels in the C file beside the exercise's module, if they pass it and can work on this tensor."""
    if on_exercise := _on_exercise.get():
        return on_exercise[0]
    return _build(exercise) if tensor.is_cpu and tensor.dtype == torch.float32 else None


def _as_c(argument: int | torch.Tensor | None) -> ctypes.c_long | ctypes.c_void_p | None:
    if argument is None:
        return None
    if isinstance(argument, int):
        return ctypes.c_long(argument)
    if not argument.is_contiguous():
        raise ValueError("the compiled kernels need contiguous tensors")
    return ctypes.c_void_p(argument.data_ptr())


@cache
def _build(exercise: Exercise) -> Library | None:
    """What has passed is kept for other processes, which try it again."""
    source, command = inspect.getfile(exercise).removesuffix("py") + "c", shlex.split(os.environ.get("CC") or "cc")
    # Out of Ctrl-C's reach, which would pass for a missing compiler and change how the next step rounds.
    compiler = partial(subprocess.check_output, text=True, stderr=subprocess.PIPE, start_new_session=True)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "kernels.so")  # a home folder may forbid running code
        try:
            # The macros name the compiler's version and all that this processor can do, as a cluster's nodes differ.
            kept = _kept_at(repr([command, _FLAGS, compiler([*command, *_FLAGS, "-E", "-P", "-dD", source])]))
            if not (is_kept := _fetch(kept, file)):
                compiler([*command, *_FLAGS, "-o", str(file), source])
            library = _load(file)
            found, expected = (copy_context().run(_results, exercise, kernels) for kernels in (library, None))
            for (name, ours), (_, torchs) in zip(found, expected, strict=True):
                if not torch.allclose(ours, torchs, rtol=_TOLERANCE, atol=_TOLERANCE):
                    gap = (ours - torchs).abs().max()
                    raise ValueError(f"as {command[0]} builds it, {name} differs from torch's by {gap:.2g}: check CC")
        except (OSError, subprocess.CalledProcessError, AttributeError, ValueError) as error:
            log.warning("running without the compiled kernels, which is slower: %s", getattr(error, "stderr", error))
            return None
        if not is_kept:
            with suppress(OSError):  # it only saves time
                kept.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, kept / _digest(file.read_bytes()))
        return library


def _kept_at(recipe: str) -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (there may be no home)
    return Path(home, "refgames", "kernels", _digest(recipe.encode()))


def _fetch(kept: Path, file: Path) -> bool:
    """A library is named by what it holds, so one that is torn, or is still being written, is passed over."""
    with suppress(OSError):
        for old in kept.iterdir():
            if _digest(content := old.read_bytes()) == old.name:
                return bool(file.write_bytes(content))
    return False


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def _load(file: Path) -> Library:
    """Some compilers add code that makes the whole process take tiny numbers for zero, which is undone here."""
    flushed = sys.float_info.min / 2 == 0
    library = Library(ctypes.CDLL(str(file)))
    torch.set_flush_denormal(flushed)
    return library


@torch.inference_mode(False)
@torch.enable_grad()
def _results(exercise: Exercise, library: Library | None) -> list[tuple[str, torch.Tensor]]:
    _on_exercise.set((library,))
    return [(name, result.detach().clone()) for name, result in exercise()]


def noise(*shape: int) -> torch.Tensor:
    """For an exercise: normal numbers that depend on the shape alone, and on no stream that other code draws from."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)), dtype=torch.float32, device="cpu")
