"""Captioning on a device, against the CPU. A check raises if the two differ. None needs data or the network."""

import inspect
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL.Image import linear_gradient, radial_gradient
from torch import Tensor
from torch.testing import assert_close
from transformers import AutoModelForCausalLM

from refgames import decoding
from refgames.captioning import agents
from refgames.captioning.features import Encoder
from refgames.captioning.fluency import mean_surprisals
from refgames.captioning.pretrained import tiny
from refgames.captioning.pretrained.loading import load_plain
from refgames.captioning.pretrained.players import Captioner, DualEncoder
from refgames.captioning.settings import SpeakerSeat
from refgames.captioning.vocabulary import BOS, EOS

_PICTURES = [draw("L").convert("RGB") for draw in (linear_gradient, radial_gradient)]
_SAID = [(1, 8, 9, 14), (1, 8, 9, 15), (1, 8, 12, 10)]
_OPTIONS = {"samples": 4, "max_length": 5, "bos": BOS, "eos": EOS, "groups": 2, "gamma": 0.2, "penalty": 0.8}


def checks(device: str) -> Iterator[tuple[str, Callable[[], None]]]:
    for kind in (agents.Speaker, agents.Listener):
        yield f"Our {kind.__name__.lower()}'s gradients", partial(_compare, partial(_gradients, kind), device)
    for name in filter(str.islower, decoding.__all__):
        yield f"The decoder {name}", partial(_decoder, getattr(decoding, name), device)
    yield "A ResNet", partial(_compare, _resnet, device)
    for name, work in {"captioner": _captioner, "dual encoder": _dual_encoder, "language model": _fluency}.items():
        yield f"A pretrained {name}", partial(_compare, work, device)
        yield f"A pretrained {name} in bfloat16", partial(_compare, work, device, 0.1, bfloat16=True)


def _compare(work: Callable[..., Any], device: str, tolerance: float = 1e-3, **options: Any) -> None:
    """`work` gets a device, and a folder for models, and returns numbers."""
    found = []
    for run in (partial(work, device, **options), partial(work, "cpu")):
        with tempfile.TemporaryDirectory() as folder:
            torch.manual_seed(0)
            found.append(torch.as_tensor(run(Path(folder))).detach().cpu().double())
    if not (gap := (found[0] - found[1]).norm() / found[1].norm()) < tolerance:
        raise AssertionError(f"it differs from the CPU's by {gap:.2g} of its size")


def _gradients(kind: type[agents.Speaker | agents.Listener], device: str, _: Path) -> Tensor:
    agent, features, tokens = kind(8, 50, 16), torch.randn(6, 8), torch.randint(5, 50, (6, 4))
    agent.to(device).loss(features.to(device), tokens.to(device), torch.arange(6, device=device)).backward()
    return torch.cat([weight.grad.flatten() for weight in agent.parameters() if weight.grad is not None])


@torch.no_grad()
def _decoder(decode: Callable[..., decoding.Found], device: str) -> None:
    """A search must find what it finds on the CPU. A sampler draws otherwise there, so the CPU scores what it drew."""
    torch.manual_seed(0)
    speaker, features, found = agents.Speaker(8, 500, 16).eval(), torch.randn(3, 3, 8), []
    named = inspect.signature(decoding.beam_search if decode is decoding.incremental_rsa else decode).parameters
    for tried_on in (device, "cpu"):
        images, options = features.to(tried_on), {key: value for key, value in _OPTIONS.items() if key in named}
        if decode is decoding.incremental_rsa:
            options |= {"distractors": speaker.to(tried_on).start(images[:, 1:]), "rationality": 2}  # type: ignore[dict-item]
        found.append([part.cpu() for part in decode(speaker.to(tried_on).step, speaker.start(images[:, 0]), **options)])
    if "seed" not in named:
        return assert_close(*found)
    tokens, lengths, log_prob = (part.flatten(0, 1) for part in found[0][:3])
    state, total = speaker.start(features[:, 0].repeat_interleave(len(tokens) // len(features), 0)), 0 * log_prob
    for place, said in enumerate(tokens.T):
        log_probs, state = speaker.step(tokens[:, place - 1] if place else torch.full_like(said, BOS), state)
        total += log_probs.gather(1, said[:, None])[:, 0].where(place < lengths, 0)
    return assert_close(log_prob, total)


def _resnet(device: str, folder: Path) -> Tensor:
    return Encoder(tiny.saved_resnet(folder), 32, 1, device).features(_PICTURES, lambda picture: picture)


def _captioner(device: str, folder: Path, bfloat16: bool = False) -> Tensor:
    captioner = Captioner(tiny.saved(tiny.smolvlm, folder), SpeakerSeat(), device, bfloat16)
    state, found = captioner.start([captioner.look(picture) for picture in _PICTURES]), []
    for tokens in torch.tensor(_SAID[:2], device=device).T:
        log_probs, state = captioner.step(tokens, state)
        found.append(log_probs[:, len(tiny.SPECIAL) :])
    return torch.cat(found)


def _dual_encoder(device: str, folder: Path, bfloat16: bool = False) -> np.ndarray:
    encoder = DualEncoder(tiny.saved(tiny.siglip, folder), device, bfloat16)
    encoder.views = {index: (encoder.look(picture)[0].cpu(),) for index, picture in enumerate(_PICTURES)}
    return encoder.score([["a red circle", "a square", "left of a small circle"]], np.array([[0, 1]]))


def _fluency(device: str, folder: Path, bfloat16: bool = False) -> np.ndarray:
    return mean_surprisals(load_plain(AutoModelForCausalLM, tiny.saved(tiny.gpt2, folder), device, bfloat16), [*_SAID])
