"""Every stage that asks for a GPU, on the pretend device. `test_device.py` runs this file."""

import re
import signal
from functools import partial

import pandas as pd
import pretend_device
import pytest
import torch
from plans import plan_of
from pretend_device import DEVICE
from tokenizers import Tokenizer, models, pre_tokenizers
from torch.testing import assert_close
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast
from twins import code_of, packed

from refgames.captioning import checks as captioning_checks
from refgames.captioning.corpus.index import index_corpus
from refgames.captioning.corpus.reading import Wanted
from refgames.captioning.corpus.scenes import draw_scenes
from refgames.captioning.features import extract_features
from refgames.captioning.fluency import score_fluency
from refgames.captioning.games import draw_games
from refgames.captioning.playing import judge_games, play_games
from refgames.captioning.pretrained import loading
from refgames.captioning.pretrained.tiny import gpt2, saved, saved_resnet
from refgames.captioning.settings import Agent, Seat
from refgames.captioning.similarity import embed_captions
from refgames.captioning.training import train_agent
from refgames.captioning.vocabulary import tokenize_captions
from refgames.signalling import Attributes, Guess, Population, World, fit, replacing
from refgames.signalling import checks as signalling_checks
from refgames.signalling.agents import base
from refgames.signalling.fast.gpu import kernels, trainers
from refgames.signalling.fast.gpu.trainers import tuned_trainer
from refgames.signalling.fast.kernels import Kernels
from refgames.signalling.packs import Trainer
from refgames.signalling.settings import BUILT_IN, Agents, Game, RememberingAgents, Run
from refgames.signalling.stages import evaluate_pack, train_pack, training_batches
from refgames.storage.checkpoints import Checkpoints
from refgames.storage.frames import read_parquet
from refgames.storage.tensors import read_tensors
from refgames.studies.recall.settings import FeedbackGame, FeedbackRun, Schedule
from refgames.studies.recall.stages import evaluate
from refgames.studies.recall.stages import train as train_run

GAME = Game(attributes=2, values=4, distractors=2, horizon=2)
AGENTS = Agents(hidden=4, vocabulary=3, message_length=2, heads=2)


@pytest.fixture(autouse=True)
def on_device(monkeypatch):
    monkeypatch.setattr(trainers, "capture", pretend_device.capture)
    monkeypatch.setattr(kernels, "launch", pretend_device.launch)
    with pretend_device.pretending():
        yield


@pytest.fixture
def quick_kernels(monkeypatch):
    """The interpreter is slow, so tests of what surrounds the kernels do without it."""
    monkeypatch.setattr(kernels, "TritonKernels", Kernels)


@pytest.mark.parametrize(
    "fault",
    [
        lambda there: there + torch.ones(2),
        lambda there: torch.ones(2)[there.long()],
        lambda there: there.numpy(),
        lambda there: torch.rand(2, device=DEVICE, generator=torch.Generator()),
        lambda there: pretend_device.capture(lambda: there * there.sum().item()),
    ],
)
def test_it_refuses_what_cuda_refuses(fault):
    there = torch.ones(2, device=DEVICE)
    assert (there[torch.tensor([1])] * torch.tensor(3.0)).tolist() == [3]
    with pytest.raises(RuntimeError, match=r"same device|numpy|generator|capture"):
        fault(there)


def pack(architecture, estimator="gumbel"):
    runs, agents = [Run(architecture, "temporal", "trg", 0.5, 0)], AGENTS.model_copy(update={"estimator": estimator})
    return {"code": code_of(runs, estimator), "runs": runs, "game": GAME, "agents": agents, "batch_size": 3}


class Stopping(Checkpoints):
    def offer(self, steps, state):
        if steps == 4:
            signal.raise_signal(signal.SIGTERM)
        super().offer(steps, state)


def assert_plays_as_on_the_cpu(folder, pack):
    for device in ("cpu", DEVICE):
        files = {"weights": folder / "weights", "records": folder / device}
        evaluate_pack(**pack, environments=["rg", "trg"], controlled=["trg"], eval_rounds=3, **files, device=device)
    assert (folder / DEVICE).read_bytes() == (folder / "cpu").read_bytes()


def train(folder, architecture, epochs=1, checkpoints=None, estimator="gumbel"):
    files = {"weights": folder / "weights", "training_curves": folder / "curves"}
    schedule = {"epochs": epochs, "train_rounds": 7, "learning_rate": 0.01}
    return train_pack(**pack(architecture, estimator), **schedule, **files, device=DEVICE, checkpoints=checkpoints)


@pytest.mark.parametrize("architecture", BUILT_IN)
def test_a_pack_trains_on_the_tuned_path_and_plays_as_on_the_cpu(architecture, tmp_path):
    assert train(tmp_path, architecture) == {"kernels": "Triton", "steps": "CUDA graphs"}
    assert_plays_as_on_the_cpu(tmp_path, pack(architecture))


def test_plain_agents_train_resume_and_play(tmp_path):
    with pytest.raises(SystemExit):
        train(tmp_path, "temporal_r", 2, Stopping(tmp_path / "saved"), "reinforce")
    train(tmp_path, "temporal_r", 2, Checkpoints(tmp_path / "saved"), "reinforce")
    assert train(tmp_path / "whole", "temporal_r", 2, estimator="reinforce") == {"kernels": "plain modules"}
    assert (tmp_path / "weights").read_bytes() == (tmp_path / "whole/weights").read_bytes()
    assert_plays_as_on_the_cpu(tmp_path, pack("temporal_r", "reinforce"))


@pytest.mark.parametrize("memory", ["recurrent", "episodic"])
def test_a_recall_pair_trains_and_plays_as_on_the_cpu(memory, tmp_path):
    game, agents = FeedbackGame(attributes=3, values=3, distractors=2, horizon=2), RememberingAgents(hidden=4)
    files = {"weights": tmp_path / "weights", "training_curves": tmp_path / "curves"}
    schedule = Schedule(steps=2, rounds=9, batch_size=3)
    train_run(FeedbackRun(memory, 1, 2, 0.1, 0), game, agents, schedule, **files, device=DEVICE)
    for device in ("cpu", DEVICE):
        evaluate(4, [files["weights"]], tmp_path / device, [{}], device)
    assert (tmp_path / DEVICE).read_bytes() == (tmp_path / "cpu").read_bytes()


def test_a_population_takes_in_newcomers_and_resumes(tmp_path):
    agents = AGENTS.model_copy(update={"estimator": "reinforce", "end_symbol": True, "noise": 0.1})
    world = World(Attributes(3, 3), 2)

    def trained(checkpoints):
        torch.manual_seed(0)
        players = Population(*([each] for each in base(world, agents)), agents, Guess())
        turnover = replacing(players.senders, lambda: base(world, agents)[0], 3)
        return fit(players, world, 6, batch_size=3, between=turnover, every=3, checkpoints=checkpoints, device=DEVICE)

    with pytest.raises(SystemExit):
        trained(Stopping(tmp_path))
    assert trained(Checkpoints(tmp_path)).equals(trained(None))


def test_captured_steps_that_are_stopped_and_resumed_end_as_plain_steps_do(tmp_path, quick_kernels):
    with pytest.raises(SystemExit):
        train(tmp_path, "attention", 3, Stopping(tmp_path / "saved"))
    assert Checkpoints(tmp_path / "saved").resume(100)[0] == 4
    assert "fallback" not in train(tmp_path, "attention", 3, Checkpoints(tmp_path / "saved"))

    runs = pack("attention")["runs"]
    plain = Trainer(packed(runs, GAME, AGENTS, DEVICE), 0.01)
    losses = [float(plain.step(*batch)[0]) for batch in 3 * training_batches(runs, GAME, 7, 3, DEVICE)]
    expected = {name: weight.cpu() for name, weight in plain.pairs.state_dict().items()}
    assert_close(read_tensors(tmp_path / "weights"), expected, rtol=0, atol=0)
    by_epoch = [sum(losses[start : start + 3]) / 7 for start in (0, 3, 6)]
    assert read_parquet(tmp_path / "curves")["train_loss"].tolist() == pytest.approx(by_epoch)


class WrongSlope(Kernels):
    def soften_backward(self, shares, d_said, d_fed, d_logits):
        super().soften_backward(shares, 1.05 * d_said, d_fed, d_logits)


class NotANumber(Kernels):
    def soften_backward(self, shares, d_said, d_fed, d_logits):
        d_logits.fill_(torch.nan)


class Uncompilable(Kernels):
    def cell_forward(self, *tensors):
        raise RuntimeError("Failed to find C compiler.\nPlease specify one.")


class Waiting(Kernels):
    def random_bits(self, states, count):
        return super().random_bits(torch.tensor(states.tolist(), device=DEVICE), count)


class FrozenInAGraph(Kernels):
    def random_bits(self, states, count):
        if pretend_device._recorded is None:
            self.bits = super().random_bits(states, count)
        return self.bits


@pytest.mark.parametrize(
    ("faulty", "reason"),
    [
        (WrongSlope, r"Disagreement: the gradient of sender\.\S+ differs from the torch path's by 0\.0\d+ of its size"),
        (NotANumber, "Disagreement: .* by nan"),
        (Uncompilable, r"RuntimeError: Failed to find C compiler\.$"),
        (Waiting, "RuntimeError: .* which a capture forbids"),
        (FrozenInAGraph, "Disagreement"),
    ],
)
def test_a_fault_in_the_tuned_path_is_named_and_the_torch_path_trains(faulty, reason, monkeypatch, caplog):
    monkeypatch.setattr(kernels, "TritonKernels", faulty)
    runs = pack("base")["runs"]
    pairs, batches = partial(packed, runs, GAME, AGENTS, DEVICE), training_batches(runs, GAME, 9, 3, DEVICE)
    trainer = tuned_trainer(pairs, 0.01, batches)
    assert list(trainer.notes) == ["kernels", "fallback"]
    assert re.match(reason, trainer.notes["fallback"])
    assert "training on the torch path" in caplog.text
    assert trainer.step(*batches[0]).tolist() == Trainer(pairs(), 0.01).step(*batches[0]).tolist()


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """A small corpus, and pretrained models that are small and random."""
    work = tmp_path_factory.mktemp("work")
    torch.manual_seed(0)
    draw_scenes(10, 4, work / "scenes")
    split = {"wanted": Wanted(), "max_left_out": 0}
    index_corpus(source=work / "scenes", corpus=work / "corpus", summary=work / "summary", **split)
    words = sorted({"<end>", *" ".join(read_parquet(work / "corpus")["captions"].explode()).lower().split()})
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, "<end>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>").save_pretrained(work / "text")
    GPT2LMHeadModel(GPT2Config(vocab_size=len(words), n_layer=1, n_embd=8, n_head=2)).save_pretrained(work / "text")
    tokenize_captions(work / "corpus", work / "text", False, 6, work / "captions", work / "tokenizer")

    (work / "resnet").mkdir()
    saved_resnet(work / "resnet")
    return work


def test_the_pragmatic_stages_give_what_they_give_on_the_cpu(work):
    decoders = [{"decoder": name, "samples": 2} for name in ("multinomial", "beam", "stochastic_beam")]
    decoders += [{"decoder": name, "samples": 2, "penalty": 0.5} for name in ("diverse_beam", "hamming_beam")]
    decoders += [{"decoder": "nucleus", "samples": 2, "top_p": 0.5}]
    jobs = plan_of(pragmatic={"decoders": decoders, "seeds": 0, "max_length": 3})["play_games"].values()
    draw_games(
        count=3, seed=0, distractors=1, difficulties=["easy"], hard_pool=1, corpus=work / "corpus", games=work / "games"
    )

    for device in ("cpu", DEVICE):
        own = work / device
        shared = {"captions": work / "captions", "features": [own / "features"], "device": device}
        shard = {"size": 32, "shard": 0, "shards": 1, "features": own / "features"}
        extract_features(work / "scenes", work / "corpus", work / "resnet", **shard, device=device)
        embed_captions(work / "corpus", work / "text", own / "embeddings", device)
        for role in ("speaker", "listener"):
            agent, checkpoints = Agent(hidden=4, epochs=2, dropout=0), Checkpoints(own / f"{role}-saved", 0)
            for _ in range(2):  # the second time from its last checkpoint
                train_agent(role, 0, agent, weights=own / role, checkpoints=checkpoints, **shared)
        inputs = {"root": work / "scenes", "corpus": work / "corpus", "games": work / "games"}
        ours = {"tokenizer": work / "tokenizer", **inputs, **shared}
        records = [own / f"record-{index}" for index in range(len(jobs))]
        for job, record in zip(jobs, records, strict=True):
            agents = {role: own / role for role in ("speaker", "listener")}
            play_games(**job.settings | ours, **agents, record=record, timing=own / "timing")
        judged = {"records": records, "verdicts": own / "verdicts", "on_captions": own / "on_captions"}
        judge_games(Seat(), 0, judge=own / "listener", **judged, **ours)
        score_fluency(records, work / "text", 3, 1, 0, [0.5], 1, own / "fluency", own / "samples", device)

    for name in ("features", "embeddings", "speaker"):  # one of the listener's biases follows rounding alone
        assert_close(read_tensors(work / DEVICE / name), read_tensors(work / "cpu" / name), rtol=1e-3, atol=1e-4)
    for name in ("fluency", "verdicts", *(record.name for record in records)):
        found, expected = (read_parquet(work / device / name) for device in (DEVICE, "cpu"))
        pd.testing.assert_frame_equal(found, expected, rtol=1e-3, atol=1e-4)


CHECKS = {name: check for module in (signalling_checks, captioning_checks) for name, check in module.checks(DEVICE)}


@pytest.mark.parametrize("name", CHECKS)
def test_a_sound_device_passes_the_check(name, quick_kernels):
    CHECKS[name]()


@pytest.mark.parametrize(
    "name",
    ["A pack of base", "Plain base agents", "Agents with the memory episodic", "A population with newcomers"]
    + [f"The decoder {name}" for name in ("beam_search", "nucleus")]
    + ["Our listener's gradients", "A ResNet", "A pretrained captioner", "A pretrained language model in bfloat16"],
)
def test_a_device_that_multiplies_wrongly_fails_it(name, quick_kernels, monkeypatch):
    run, aten = pretend_device._run, torch.ops.aten

    def faulty(operator, args, kwargs):
        result = run(operator, args, kwargs)
        if operator.overloadpacket in (aten.addmm, aten.mm, aten.bmm, aten.linear, aten.convolution):
            getattr(result, "held", torch.ones(1)).data.mul_(3)
        return result

    monkeypatch.setattr(pretend_device, "_run", faulty)
    with pytest.raises(AssertionError):
        CHECKS[name]()


def test_bfloat16_is_for_a_gpu_alone(tmp_path):
    folder = saved(gpt2, tmp_path)
    kinds = [
        loading.load_plain(GPT2LMHeadModel, folder, *how).dtype for how in ([DEVICE, True], [DEVICE], ["cpu", True])
    ]
    assert kinds == [torch.bfloat16, torch.float32, torch.float32]
