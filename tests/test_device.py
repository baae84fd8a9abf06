"""All that can be shown of the GPU paths without a GPU, but for the kernels' numbers, which `test_fast.py` has."""

import json
import os
import subprocess
import sys
from itertools import islice, product
from types import SimpleNamespace

import pytest
import torch
from projects import ROOT, run

from refgames.runtime import device
from refgames.runtime.errors import UserError
from refgames.signalling.fast.c_kernels import kernels_for
from refgames.signalling.fast.streams import CountedStreams
from refgames.storage.checkpoints import Checkpoints
from refgames.studies.temporal.published import ARCHITECTURES


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Torch as it behaves beside two cards, with a failure when CUDA starts or at the first kernel."""
    machine = SimpleNamespace(card=True, at_start=None, at_kernel=None, taken=[])

    def failing(moment):
        def call(*_, **__):
            if error := getattr(machine, moment):
                raise error
            return torch.zeros(1)

        return call

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(device, "card_is_present", lambda: machine.card)
    monkeypatch.setattr("torch.cuda.is_available", lambda: machine.card and not machine.at_start)
    monkeypatch.setattr("torch.cuda.init", failing("at_start"))
    monkeypatch.setattr("torch.ones", failing("at_kernel"))
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setattr("torch.cuda.get_device_properties", lambda index: SimpleNamespace(uuid=f"card-{index}"))
    monkeypatch.setattr("torch.cuda.set_device", machine.taken.append)
    monkeypatch.setattr("torch.backends.cudnn.allow_tf32", True)
    return machine


def test_each_job_takes_a_card_of_its_own_without_tf32(machine):
    assert [device.choose_device(wanted) for wanted in ("cpu", "auto", "cuda")] == ["cpu", "cuda", "cuda"]
    assert machine.taken == [0, 1]
    assert not torch.backends.cudnn.allow_tf32


def test_without_a_card_only_cuda_is_an_error(machine):
    machine.card, machine.at_start = False, RuntimeError("Found no NVIDIA driver on your system. Please check")
    assert device.choose_device("auto") == "cpu"
    with pytest.raises(
        UserError, match=r"device is cuda, but .* cannot use one: Found no NVIDIA driver on your system"
    ):
        device.choose_device("cuda")


@pytest.mark.parametrize(
    ("build", "moment", "error", "mend"),
    [
        ("13.0", "at_kernel", RuntimeError("CUDA error: no kernel image is available for execution\nmore"), "=cuda12`"),
        ("13.0", "at_start", RuntimeError("The NVIDIA driver on your system is too old (found 12040). Go"), "=cuda12`"),
        ("12.8", "at_kernel", RuntimeError("CUDA error: no kernel image is available for execution"), "driver 525"),
        ("13.0", "at_kernel", RuntimeError("CUDA error: out of memory"), "nvidia-smi"),
        (None, "at_start", AssertionError("Torch not compiled with CUDA enabled"), "TORCH=cuda13"),
    ],
)
def test_a_card_that_torch_cannot_use_gets_one_line_with_the_mend(machine, monkeypatch, build, moment, error, mend):
    monkeypatch.setattr("torch.version.cuda", build)
    setattr(machine, moment, error)
    with pytest.raises(UserError, match=f"^this machine has an NVIDIA card, .*{mend}.*`device: cpu`.$"):
        device.choose_device("auto")


def test_a_third_job_waits_for_one_of_two_cards_even_if_its_holder_is_killed(tmp_path):
    code = """
import logging, sys
from refgames.runtime.device import take_turn
logging.basicConfig(level="INFO", stream=sys.stdout, format="%(message)s")
print(take_turn(["a", "b"]), flush=True)
sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    jobs, said = [], []
    try:
        for _ in range(3):
            jobs.append(subprocess.Popen([sys.executable, "-c", code], env=os.environ | {"TMPDIR": tmp_path}, **pipes))
            said.append(jobs[-1].stdout.readline())
        assert said == ["0\n", "1\n", "waiting for a free GPU\n"]
        jobs[1].kill()
        assert jobs[2].stdout.readline() == "1\n"
    finally:
        for job in jobs:
            job.kill()
            job.communicate()


def splitmix(state):
    while True:
        mixed = state = (state + 0x9E3779B97F4A7C15) % 2**64
        mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB % 2**64
        yield mixed ^ mixed >> 31


@pytest.mark.parametrize("kernels", ["torch", "triton"])
def test_a_gpus_noise_is_splitmix_from_each_runs_seed(kernels):
    backend = (
        kernels_for
        if kernels == "torch"
        else pytest.importorskip("refgames.signalling.fast.gpu.kernels").triton_kernels
    )
    seeds = [0, 2**63 - 1]
    streams = CountedStreams(seeds, "cuda" if torch.cuda.is_available() else "cpu", backend)
    drawn = torch.cat([streams.bits(count) for count in (1, 700, 3)], 1).tolist()
    assert drawn[0][0] % 2**64 == 0xE220A8397B1DCDAF  # the generator's well-known first number
    for seed, own in zip(seeds, drawn, strict=True):
        assert [each % 2**64 for each in own] == list(islice(splitmix(seed), 704))


def test_a_gpus_noise_is_evenly_spread():
    streams = CountedStreams([1, 2], "cpu", kernels_for)
    uniform = streams.uniform(3, 33_333)
    assert (uniform.shape, uniform.dtype) == ((2, 3, 33_333), torch.float32)
    assert uniform.histc(10, 0, 1).tolist() == pytest.approx([20_000] * 10, rel=0.03)
    assert streams.below(0.9, 100_001).float().mean(1).tolist() == pytest.approx([0.9, 0.9], abs=0.004)


def benchmark(name):
    pytest.importorskip("triton")
    command = [sys.executable, f"benchmarks/{name}.py", "--json"]
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=os.environ | {"TRITON_INTERPRET": "0"}))


def test_a_step_takes_at_most_300_launches():
    launches = benchmark("launches")
    assert list(launches) == list(ARCHITECTURES)
    assert all(100 < count <= 300 for count in launches.values()), launches


@pytest.mark.slow
def test_every_program_compiles_for_an_a100_and_an_h100_and_hardly_spills():
    from refgames.signalling.fast.gpu import programs

    rows = benchmark("registers")
    public = [name for name, each in vars(programs).items() if hasattr(each, "fn") and not name.startswith("_")]
    assert {(row["program"], row["card"]) for row in rows} == set(product(public, ["sm_80", "sm_90"]))
    assert [row for row in rows if row["spilled"] > 256 * row["program"].startswith("scan")] == []
    assert max(row["shared"] for row in rows) <= 4096  # the rest of that memory is the cache for the weights


@pytest.mark.slow
def test_every_gpu_stage_runs_on_a_pretend_device():
    done = run([sys.executable, "-m", "pytest", "tests/on_pretend_device.py"], ROOT, TRITON_INTERPRET="1")
    assert "skipped" not in done.stdout


def test_a_loop_resumes_though_cuda_starts_in_its_midst_or_is_gone(monkeypatch, tmp_path):
    card = SimpleNamespace(is_started=False, restored=[])
    monkeypatch.setattr("torch.cuda.is_initialized", lambda: card.is_started)
    monkeypatch.setattr("torch.cuda.get_rng_state", lambda: torch.tensor([7]))
    monkeypatch.setattr("torch.cuda.set_rng_state", card.restored.append)
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)

    def counted(steps, started_by_a_step):
        done = []
        for step in Checkpoints(tmp_path).loop(steps, done):
            card.is_started |= started_by_a_step  # as `Adam.step()` does, wherever the weights are
            done.append(step)
        return done

    assert (counted(1, False), counted(2, True), card.restored) == ([0], [0, 1], [])
    assert (counted(3, True), card.restored) == ([0, 1, 2], [7])

    # As if every tensor had been saved from a card that this machine lacks.
    with monkeypatch.context() as patched:
        patched.setattr("torch.serialization.location_tag", lambda _: "cuda:3")
        counted(4, False)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert counted(5, False) == [0, 1, 2, 3, 4]


def test_a_job_keeps_torch_from_triton_and_compilers_caches_on_the_node(tmp_path):
    code = """
import os
from refgames.jobs.runner import prepare_process
prepare_process(1, ["torch"])
from torch._native import registry
print(("bmm", "CUDA") in registry._graphs, os.environ["TRITON_CACHE_DIR"])
"""
    own = {name: value for name, value in os.environ.items() if not name.startswith(("TRITON_CACHE", "TORCH_DIS"))}
    pytest.importorskip("torch._native")
    found = subprocess.check_output([sys.executable, "-c", code], env=own | {"TMPDIR": tmp_path}, text=True)
    assert found.split() == ["False", str(tmp_path / f"refgames-{os.getuid()}/triton_cache")]
