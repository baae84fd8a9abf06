"""Seeds, and what else makes one process draw and order things as another does."""

import gc
import hashlib
import os
import random
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

FIXED_HASHES = {"PYTHONHASHSEED": "0"}
"""With this in its environment, Python goes through a set of words in the same order every time."""


_ISSUED: set[int] = set()
"""The seeds of the generators that were made without one."""


def seed_from(*coordinates: object) -> int:
    """A 63-bit seed that depends on every coordinate, and on nothing else."""
    digest = hashlib.sha256("/".join(map(str, coordinates)).encode()).digest()
    return int.from_bytes(digest[:8]) >> 1


def restart_with(variables: Mapping[str, str]) -> None:
    """Start this program again in this process, unless it has these variables, which count only at the start."""
    if not variables.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], {**os.environ, **variables})


def random_states() -> dict[str, Any]:
    """The states of the global generators that are in use: Python's, numpy's, torch's, and that of its card."""
    import numpy as np

    states = {"python": random.getstate(), "numpy": np.random.get_state()}
    if torch := sys.modules.get("torch"):
        states["torch"] = torch.get_rng_state()
        if torch.cuda.is_initialized():
            states["card"] = torch.cuda.get_rng_state()
    return states


def restore_random_states(states: Mapping[str, Any]) -> None:
    """CUDA may have started since they were taken, or not yet: an optimiser starts it even for weights on a CPU."""
    import numpy as np

    random.setstate(states["python"])
    np.random.set_state(states["numpy"])
    if "torch" in states:
        sys.modules["torch"].set_rng_state(states["torch"])
    if "card" in states and sys.modules["torch"].cuda.is_available():
        sys.modules["torch"].cuda.set_rng_state(states["card"])


@contextmanager
def drawing_from(seed: int) -> Iterator[None]:
    """Within it, the seed decides what the global generators draw, and so for new ones that are given no seed."""
    import numpy as np

    before, late_torch = random_states(), _SeedsTorch(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
    sys.meta_path.insert(0, late_torch)
    try:
        with _without_entropy(seed):
            yield
    finally:
        sys.meta_path.remove(late_torch)
        restore_random_states(before)


def reseed_unseeded(seed: int) -> None:
    """A generator that was made without a seed at a file's top level would otherwise draw alike in every job."""
    import numpy as np

    for found in gc.get_objects() if _ISSUED else ():
        kind: Any = type(found)
        if issubclass(kind, np.random.BitGenerator) and (issued := getattr(found.seed_seq, "entropy", None)):
            if type(issued) is int and issued in _ISSUED:
                found.state = kind(seed_from(seed, issued)).state
        elif kind is random.Random and (issued := vars(found).get("issued_seed")):
            found.setstate(random.Random(seed_from(seed, issued)).getstate())


class _SeedsTorch:
    """Seeds torch as soon as it is imported, so that code which does without it need not wait for it."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name) if name == "torch" else None
        if spec:
            run = spec.loader.exec_module
            spec.loader.exec_module = lambda torch: (run(torch), torch.manual_seed(self.seed))
        return spec


@contextmanager
def _without_entropy(seed: int) -> Iterator[None]:
    """A seed for `numpy.random.default_rng()` and `random.Random()`, which would ask the system for one."""
    import numpy as np

    numpys: Any = np.random.bit_generator
    pythons: Any = random.Random
    system_bits, system_seed = numpys.randbits, pythons.seed
    process, calls = os.getpid(), Counter[tuple[str, str]]()

    def bits(count: int) -> int:
        # Counted for each caller, since a library makes generators as it is imported, and may have been so already.
        frame: Any = sys._getframe(1)
        while frame.f_globals.get("__name__") in ("random", __name__):
            frame = frame.f_back
        caller = os.path.basename(frame.f_code.co_filename), frame.f_code.co_name  # noqa: PTH119
        if os.getpid() != process or caller[0] == "tempfile.py":  # workers, and the names of files, must differ
            return random.SystemRandom().getrandbits(count)
        calls[caller] += 1
        _ISSUED.add(issued := seed_from(seed, caller, calls[caller]))
        return issued

    def seeding(self: Any, a: Any = None, version: int = 2) -> None:
        self.issued_seed = bits(128) if a is None else None
        system_seed(self, self.issued_seed or a, version)

    numpys.randbits, pythons.seed = bits, seeding
    try:
        yield
    finally:
        numpys.randbits, pythons.seed = system_bits, system_seed
