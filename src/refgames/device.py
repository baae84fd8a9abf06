"""The choice between CUDA and the CPU, made where and when a job runs."""

import os
from pathlib import Path

from refgames.errors import UserError


def card_is_present() -> bool:
    """Whether this process has been left an NVIDIA card, whatever torch makes of it."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles")
    # A scheduler denies access to the cards that it gave to other jobs.
    return not hidden and any(os.access(card, os.R_OK | os.W_OK) for card in Path("/dev").glob("nvidia[0-9]*"))


def choose_device(wanted: str) -> str:
    """Resolve the `device` setting to "cuda" or "cpu"."""
    import torch

    if wanted == "cpu":
        return "cpu"
    if torch.cuda.is_available():
        return "cuda"
    if wanted == "cuda" or card_is_present():
        cause = "device is cuda" if wanted == "cuda" else "this machine has an NVIDIA card"
        raise UserError(
            f"{cause}, but torch {torch.__version__} cannot use one. "
            "Install a CUDA build of torch that suits the driver, or set `device: cpu`."
        )
    return "cpu"
