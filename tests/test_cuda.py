"""The CUDA paths against the CPU's."""

from functools import partial

import pytest
import torch
from torch.testing import assert_close
from twins import packed

from refgames.captioning import checks as captioning_checks
from refgames.commands import check
from refgames.runtime.device import choose_device
from refgames.signalling import checks as signalling_checks
from refgames.signalling import fit
from refgames.signalling.fast.gpu.trainers import tuned_trainer
from refgames.signalling.packs import Trainer
from refgames.signalling.settings import BUILT_IN, Agents, Game, Run
from refgames.signalling.stages import training_batches
from refgames.studies.temporal.published import ARCHITECTURES

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def paper_pack(architecture, **changes):
    runs = [Run(architecture, loss, "trg", 0.5, 0) for loss in ("regular", "temporal")]
    return partial(packed, runs, Game(), Agents(**changes)), partial(training_batches, runs, Game(), 300, 128)


@pytest.mark.parametrize("architecture", BUILT_IN)
def test_training_steps_never_wait_for_the_device(architecture):
    pairs, batches = paper_pack(architecture, dropout=0)
    on_card, batch = Trainer(pairs("cuda"), 1e-3), batches("cuda")[0]
    on_card.step(*batch)
    torch.cuda.set_sync_debug_mode("error")
    try:
        on_card.step(*batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("precision", ["ieee", "tf32"])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_tuned_path_passes_its_check_and_resumes_bit_for_bit(architecture, precision, monkeypatch, caplog):
    caplog.set_level("INFO")
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", precision)
    pairs, batches = paper_pack(architecture)
    data = batches("cuda")
    whole, resumed = (tuned_trainer(partial(pairs, "cuda"), 1e-3, data) for _ in range(2))
    assert whole.notes == {"kernels": "Triton", "steps": "CUDA graphs"}
    for batch in data:
        whole.step(*batch)
    resumed.restore(whole.state())
    for batch in data:
        assert torch.equal(whole.step(*batch), resumed.step(*batch))
    assert_close(whole.pairs.state_dict(), resumed.pairs.state_dict(), rtol=0, atol=0)


def test_a_step_that_cannot_be_captured_trains_on_the_torch_path():
    pairs, batches = paper_pack("base")

    def waiting_pairs(*backend):
        made = pairs("cuda", *backend)
        made.sender.meaning.register_forward_hook(lambda _, inputs, meaning: meaning / meaning.abs().max().item())
        return made

    data = batches("cuda")
    trainer = tuned_trainer(waiting_pairs, 1e-3, data)
    assert trainer.notes["kernels"] == "torch"
    assert "capture" in trainer.notes["fallback"]
    assert torch.equal(trainer.step(*data[0]), Trainer(waiting_pairs(), 1e-3).step(*data[0]))


@pytest.mark.usefixtures("without_progress")
def test_a_compiled_pack_of_plain_modules_never_waits_for_the_device(caplog):
    caplog.set_level("INFO", "refgames")
    pack = [signalling_checks._pair("base") for _ in range(2)]
    between = [lambda step: torch.cuda.set_sync_debug_mode("error" if step in (5, 6) else "default"), None]
    try:
        fit(pack, signalling_checks._WORLD, 9, between=between, compile_after=0, device="cuda")
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert "train as one compiled graph" in caplog.text


def test_a_job_convolves_in_full_precision(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))  # or this process would keep the card from all later jobs
    assert choose_device("auto") == "cuda"
    torch.manual_seed(0)
    images, words = torch.randn(8, 64, 32, 32), torch.randn(8, 64, 256)
    convolution, lstm = torch.nn.Conv2d(64, 64, 3), torch.nn.LSTM(256, 256)
    expected = convolution(images), lstm(words)[0]
    found = convolution.cuda()(images.cuda()).cpu(), lstm.cuda()(words.cuda())[0].cpu()
    assert_close(found, expected, rtol=0, atol=2e-5)


@pytest.mark.parametrize("module", [signalling_checks, captioning_checks])
def test_every_path_matches_the_cpu(module, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    for _, compare in module.checks("cuda"):
        compare()


def test_a_study_in_one_file_trains_and_resumes_on_the_card_and_beside_it():
    check._run_a_study("cuda")
