import pytest
import torch
from torch.testing import assert_close
from twins import next_noise, own_batch, packed, plain, twin_of, twin_weights

from refgames.signalling.agents import CausalAttention as PlainAttention
from refgames.signalling.channel import expected_length
from refgames.signalling.fast.architectures import CausalAttention
from refgames.signalling.fast.c_kernels import kernels_for
from refgames.signalling.fast.layers import PackParts
from refgames.signalling.fast.pairs import copy_run
from refgames.signalling.fast.streams import GeneratorStreams
from refgames.signalling.packs import Trainer
from refgames.signalling.seeding import seeded
from refgames.signalling.settings import BUILT_IN, Agents, Game, Run
from refgames.signalling.stages import training_batches
from refgames.studies.temporal.published import ARCHITECTURES

GAME = Game(attributes=3, values=5, distractors=4, horizon=3)
# Sizes that are no multiple of a vector's width or a block's, so that the remainders are exercised.
AGENTS = Agents(hidden=27, vocabulary=7, message_length=3, heads=3, dropout=0, temperature=0.7)
ROUNDS = 43
TRITON_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def pack(architecture):
    return [Run(architecture, "regular", "rg", 0.5, 0), Run(architecture, "temporal", "trg", 0.5, 1)]


def disturbed(pairs):
    """Away from the initial zeros and small signals, behind which a mistake could hide."""
    generator, spread = torch.Generator().manual_seed(0), min(0.3, 10 / pairs.sender.agents.hidden)
    with torch.no_grad():
        for weight in pairs.parameters():
            weight += spread * torch.randn(weight.shape, generator=generator).to(weight.device)
    return pairs


def assert_like_plain_modules(architecture, changes, rounds, device="cpu", backend=kernels_for):
    runs, agents = pack(architecture), AGENTS.model_copy(update=changes)
    pairs = disturbed(packed(runs, GAME, agents, device, backend))
    (batch,) = training_batches(runs, GAME, rounds, rounds, "cpu")
    targets, candidates, position, label = (part.to(device) for part in batch)
    noise = next_noise(pairs, rounds)
    losses, _ = pairs(targets.float(), candidates.float(), position, label)
    losses.sum().backward()
    symbols = pairs.eval().sender(targets.float())
    choice, lag = pairs.receiver(symbols, candidates.float())
    pairs, losses, symbols, choice, lag = (each.cpu() for each in (pairs, losses, symbols, choice, lag))

    for index, run in enumerate(runs):
        pair, own = twin_of(pairs, index, run, GAME, noise), own_batch(batch, index)
        loss, _ = pair(*own)
        loss.backward()
        assert_close(losses[index], loss, rtol=1e-4, atol=1e-5)
        for name, weight, twin in twin_weights(pairs, pair):
            expected = torch.zeros_like(twin) if twin.grad is None else twin.grad
            assert_close(weight.grad[index].view_as(twin), expected, rtol=2e-3, atol=2e-5, msg=name)
        plain_symbols = pair.eval().sender(own[0])
        assert torch.equal(symbols[:, index].permute(2, 0, 1), plain_symbols)
        assert_close((choice[index].T, lag[index].T), pair.receiver(plain_symbols, own[1]), rtol=1e-3, atol=1e-4)


CASES = [
    ({}, ROUNDS),
    ({"message_length": 1, "vocabulary": 2}, 1),
    ({"cell": "gru", "length_penalty": 0.3}, ROUNDS),
    ({"hidden": 3, "vocabulary": 40}, 17),
]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_losses_gradients_and_messages_match_plain_modules(architecture, backend):
    for changes, rounds in CASES:
        assert_like_plain_modules(architecture, changes, rounds)


# The interpreter is slow, so rounds are few. The last two are the largest cell of one program, and one beyond it.
@pytest.mark.parametrize(
    ("changes", "rounds"),
    [*((changes, min(rounds, 5)) for changes, rounds in CASES), ({"hidden": 128, "heads": 1}, 3), ({"hidden": 129}, 3)],
)
def test_triton_kernels_match_plain_modules(changes, rounds):
    """TemporalR has every kind of cell."""
    kernels = pytest.importorskip("refgames.signalling.fast.gpu.kernels")
    assert_like_plain_modules("temporal_r", changes, rounds, TRITON_DEVICE, kernels.triton_kernels)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_initial_weights_spread_like_those_of_plain_modules(architecture):
    torch.manual_seed(0)
    runs = pack(architecture)
    for name, weight, twin in twin_weights(packed(runs, Game(), Agents()), plain(runs[0], Game(), Agents())):
        tolerance = 0.05 if twin.numel() > 100 else 0.4
        assert weight.abs().max().item() == pytest.approx(twin.abs().max().item(), rel=tolerance), name


@pytest.mark.parametrize("architecture", BUILT_IN)
def test_a_run_trains_alike_alone_and_in_a_pack(architecture):
    agents = AGENTS.model_copy(update={"dropout": 0.1})

    def last_run_after_training(runs):
        trainer = Trainer(packed(runs, GAME, agents), 1e-3)
        losses = [trainer.step(*batch)[0, -1] for batch in training_batches(runs, GAME, 5 * ROUNDS, ROUNDS, "cpu")]
        # A softmax ignores what shifts all its logits alike, so on those biases Adam follows rounding alone.
        shifts = ("in_proj_bias", "receiver.embedding.bias")
        weights = {name: weight[-1] for name, weight in trainer.pairs.named_parameters() if not name.endswith(shifts)}
        return losses, weights

    runs = pack(architecture)
    assert_close(last_run_after_training(runs), last_run_after_training(runs[1:]), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("architecture", BUILT_IN)
def test_no_agent_sees_a_later_round_and_only_base_forgets_earlier_ones(architecture):
    runs = pack(architecture)
    pairs = disturbed(packed(runs, GAME, AGENTS)).eval()
    targets, candidates, *_ = (part.float() for part in training_batches(runs, GAME, ROUNDS, ROUNDS, "cpu")[0])
    symbols = pairs.sender(targets).detach()
    changed = 35
    other_targets, other_symbols = targets.clone(), symbols.clone()
    other_targets[..., changed] += 1
    other_symbols[..., changed] = symbols[..., changed].roll(1, 2)

    for before, after in [
        (pairs.sender.meaning(targets), pairs.sender.meaning(other_targets)),
        (pairs.receiver(symbols, candidates)[0], pairs.receiver(other_symbols, candidates)[0]),
    ]:
        assert torch.equal(before[..., :changed], after[..., :changed])
        assert not torch.equal(before[..., changed], after[..., changed])
        if architecture in ARCHITECTURES:
            assert torch.equal(before[..., changed + 1 :], after[..., changed + 1 :]) == (architecture == "base")


def test_the_expected_length_by_hand():
    # Symbol 0 has half of each of three places: lengths 1, 2 and 3 have the chances 1/2, 1/4 and 1/4.
    assert expected_length(torch.full((3, 1), 0.5)).item() == 1.75


def test_evaluation_without_a_tape_for_each_run_plays_alike():
    runs = pack("base")
    pairs = disturbed(packed(runs, GAME, AGENTS)).eval()
    targets, candidates, *_ = (part.float() for part in training_batches(runs, GAME, ROUNDS, ROUNDS, "cpu")[0])
    taped = pairs.receiver(pairs.sender(targets), candidates)
    with torch.no_grad():
        assert all(map(torch.equal, pairs.receiver(pairs.sender(targets), candidates), taped))


def test_released_attention_matches_plain_modules(backend):
    assert_like_plain_modules("attention", {"attention": "released"}, ROUNDS)


@pytest.mark.parametrize(("attention", "needs_past"), [("causal", True), ("released", False)])
def test_only_the_causal_receiver_minds_the_order_of_rounds(attention, needs_past):
    runs = pack("attention")
    pairs = disturbed(packed(runs, GAME, AGENTS.model_copy(update={"attention": attention}))).eval()
    targets, candidates, *_ = (part.float() for part in training_batches(runs, GAME, ROUNDS, ROUNDS, "cpu")[0])
    symbols = pairs.sender(targets)
    forwards, _ = pairs.receiver(symbols, candidates)
    backwards, _ = pairs.receiver(symbols.flip(-1), candidates.flip(-1))
    assert torch.allclose(forwards, backwards.flip(-1), atol=1e-4) != needs_past


@pytest.mark.parametrize("sees_past", [True, False])
def test_released_attention_drops_as_much_as_plain_modules(sees_past):
    copies, agents = 4000, Agents(hidden=4, heads=2, dropout=0.3, attention="released")
    streams = GeneratorStreams([0] * copies), GeneratorStreams(range(copies))
    layer, twin = CausalAttention(PackParts(agents, *streams), sees_past), PlainAttention(agents, sees_past)
    copy_run(layer.state_dict(), 0, twin)
    inputs = torch.linspace(-1, 1, 12).view(1, 4, 3)
    with torch.no_grad(), seeded(0):
        ours = layer(inputs.expand(copies, -1, -1).contiguous())
        theirs = torch.stack([twin(inputs[0].T).T for _ in range(copies)])
    assert_close(ours.std(0), theirs.std(0), rtol=0.08, atol=0)
    assert_close(ours.mean(0), theirs.mean(0), rtol=0, atol=0.04)


def test_attention_dropout_keeps_the_mean_and_is_off_in_evaluation():
    copies = 2000
    streams = GeneratorStreams([0] * copies), GeneratorStreams(range(copies))
    layer = CausalAttention(PackParts(Agents(hidden=4, heads=2, dropout=0.3), *streams))
    inputs = torch.linspace(-1, 1, 24).view(1, 4, 6).expand(copies, -1, -1).contiguous()
    dropped, whole = layer(inputs), layer.eval()(inputs)
    assert dropped.std(0).min() > 0.005
    assert_close(whole[0], whole[1])
    assert_close(dropped.mean(0), whole[0], rtol=0, atol=0.02)


def test_a_diverged_run_leaves_its_packmate_as_it_was(backend):
    def after_steps(poison):
        runs = pack("temporal_r")
        trainer = Trainer(packed(runs, GAME, AGENTS), 1e-3)
        trainer.pairs.sender.start.data[0] += poison
        for batch in training_batches(runs, GAME, 2 * ROUNDS, ROUNDS, "cpu"):
            trainer.step(*batch)
        return trainer.pairs

    sound, poisoned = after_steps(0), after_steps(torch.nan)
    assert (sound.diverged(), poisoned.diverged()) == ([False, False], [True, False])
    assert all(torch.equal(a[1], b[1]) for a, b in zip(sound.parameters(), poisoned.parameters(), strict=True))
