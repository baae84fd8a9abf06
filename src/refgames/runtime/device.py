"""The choice between CUDA and the CPU, made where and when a job runs."""

import fcntl
import logging
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from refgames.runtime.errors import UserError

log = logging.getLogger(__name__)


def card_is_present() -> bool:
    """Whether this process has been left an NVIDIA card, whatever torch makes of it."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles")
    # A scheduler denies access to the cards that it gave to other jobs.
    return not hidden and any(os.access(card, os.R_OK | os.W_OK) for card in Path("/dev").glob("nvidia[0-9]*"))


def compilers_folder() -> Path:
    """Where compilers keep their caches. It is on the node, since jobs that start together corrupt a shared one."""
    return Path(tempfile.gettempdir(), f"refgames-{os.getuid()}")


def prepare_compilers() -> None:
    """Call before torch is imported."""
    # torch would send some products on a card to Triton, which fails without a C compiler.
    os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")
    folder = compilers_folder()
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():  # what it holds is run
        raise UserError(f"{folder} belongs to another user: set TMPDIR to a folder of your own")
    for name in ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"):
        os.environ.setdefault(name, str(folder / name.removesuffix("_DIR").lower()))


def choose_device(wanted: str) -> str:
    """Resolve the `device` setting to "cuda" or "cpu". With "cuda", this process has a card to itself until it ends."""
    import torch

    if wanted == "cpu" or not (wanted == "cuda" or card_is_present() or torch.cuda.is_available()):
        return "cpu"
    try:
        torch.cuda.init()
        cards = [torch.cuda.get_device_properties(index).uuid for index in range(torch.cuda.device_count())]
        torch.cuda.set_device(take_turn([str(card) for card in cards]))
        # A card that is too old for this build counts as available, and fails only at its first kernel.
        torch.ones(1, device="cuda").item()
    except (RuntimeError, AssertionError) as error:
        cause = "device is cuda" if wanted == "cuda" else "this machine has an NVIDIA card"
        failure = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        raise UserError(
            f"{cause}, but torch {torch.__version__} cannot use one: {failure}. "
            f"{_mend(failure, torch.version.cuda)}, or set `device: cpu`."
        ) from None
    # Unless told otherwise, cuDNN rounds the factors of convolutions and LSTMs to TF32.
    torch.backends.cudnn.allow_tf32 = False
    return "cuda"


def _mend(failure: str, cuda: str | None) -> str:
    if cuda is None:
        return "Run `make install TORCH=cuda13`"
    if not any(sign in failure for sign in ("too old", "no kernel image", "insufficient")):
        return "See whether `nvidia-smi` lists a free card"
    if cuda.startswith("12"):
        return "This build needs driver 525 and a V100, or newer ones: use those"
    return (
        "This build needs driver 580 and a T4, or newer ones. For older ones run `make install TORCH=cuda12` "
        "(with --sdm conda, set REFGAMES_ENVIRONMENT=cuda12)"
    )


def take_turn(cards: list[str]) -> int:
    """Wait for a card that no other job of this user holds, and return its index. The lock ends with the process."""
    # Where Slurm lets two allocations share a card, each has been granted its part.
    owner = f"{os.getuid()}-{os.environ.get('SLURM_JOB_ID', 'local')}"
    paths = [Path(tempfile.gettempdir(), f"refgames-{owner}-{card}.lock") for card in cards]
    locks = [os.open(path, os.O_CREAT | os.O_WRONLY, 0o600) for path in paths]
    waiting = False
    while True:
        for index, lock in enumerate(locks):
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return index
        if not waiting:
            log.info("waiting for a free GPU")
        waiting = True
        time.sleep(0.1)
