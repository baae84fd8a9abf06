"""The CUDA paths against the CPU's."""

import pytest
import torch
from torch.testing import assert_close

from refgames import decoding
from refgames.pragmatic.agents import Speaker
from refgames.pragmatic.vocabulary import BOS, EOS
from refgames.temporal.agents import Pairs
from refgames.temporal.grid import Run
from refgames.temporal.names import architecture_names
from refgames.temporal.settings import Agents, Game
from refgames.temporal.training import Trainer, training_batches

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("architecture", architecture_names())
def test_a_training_step_matches_the_cpu_and_never_waits_for_the_device(architecture):
    runs = [Run(architecture, loss, "trg", 0.5, 0) for loss in ("regular", "temporal")]
    uniform, gradients = torch.rand(2, 5, 26, 128, generator=torch.Generator().manual_seed(0)), {}
    for device in ("cpu", "cuda"):
        pairs = Pairs(runs, Game(), Agents(dropout=0), device)
        # The two devices' generators differ, so both are given the same noise.
        pairs.noise.uniform = lambda *shape, device=device: uniform.to(device, copy=True)
        Trainer(pairs, 1e-3).step(*training_batches(runs, Game(), 128, 128, device)[0])
        gradients[device] = [weight.grad.cpu() for weight in pairs.parameters()]
    assert_close(gradients["cuda"], gradients["cpu"], rtol=1e-3, atol=1e-5)

    trainer = Trainer(Pairs(runs, Game(), Agents(), "cuda"), 1e-3)
    first, second = training_batches(runs, Game(), 256, 128, "cuda")
    trainer.step(*first)
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.step(*second)
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize(
    ("decoder", "options"),
    [
        (decoding.beam_search, {}),
        (decoding.diverse_beam_search, {"groups": 2, "gamma": 0.2}),
        (decoding.hamming_beam_search, {"groups": 2, "penalty": 0.8}),
        (decoding.nucleus, {"top_p": 1e-6}),
    ],
)
@torch.no_grad()
def test_a_decoder_matches_the_cpu(decoder, options):
    torch.manual_seed(0)
    speaker, features, found = Speaker(8, 500, 16).double().eval(), torch.randn(6, 8).double(), {}
    for device in ("cpu", "cuda"):
        state = speaker.to(device).start(features.to(device))
        found[device] = decoder(speaker.step, state, samples=5, max_length=6, bos=BOS, eos=EOS, **options)
    assert_close(found["cuda"], found["cpu"], check_device=False)
