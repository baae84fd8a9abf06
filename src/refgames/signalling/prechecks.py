"""A user's agents and environments, tried on a few rounds. A fault is a `UserError` that names the mend."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from refgames.config.plugins import expect_shape, load_plug_in
from refgames.runtime.errors import UserError
from refgames.signalling.channel import are_shares, hardened
from refgames.signalling.environments import draw_rounds
from refgames.signalling.fast.pairs import FastPack, as_plain
from refgames.signalling.measures import own_score
from refgames.signalling.objectives import Batch, in_two_parts
from refgames.signalling.packs import PlainPack, TemporalLoss, Trainer
from refgames.signalling.population import Pair, lacks_gradient
from refgames.signalling.settings import Agents, Game, Run, architecture_named
from refgames.signalling.stages import training_batches

log = logging.getLogger(__name__)

_ROUNDS = 13  # unlike the other sizes, so that swapped axes show
_CAUSALITY = "use a causal mask, no bidirectional layer, and nothing that pools over a batch, as BatchNorm does"


def try_environment(plug_in: str, game: Game, repeat_chance: float) -> None:
    first, second, other = (draw_rounds(plug_in, 5 * _ROUNDS, game, repeat_chance, seed) for seed in (0, 0, 1))
    if not np.array_equal(first.candidates, second.candidates):
        raise UserError("one seed gave different rounds: draw every random number from the `rng` that it is given")
    if np.array_equal(first.targets, other.targets):
        log.warning("%s: its targets do not depend on `rng`, so evaluation repeats those of training", plug_in)


def try_metric(plug_in: str, game: Game, agents: Agents) -> None:
    targets = draw_rounds("trg", 5 * _ROUNDS, game, 0.5, seed=0).targets
    messages = np.random.default_rng(0).integers(agents.vocabulary, size=(len(targets), agents.message_length))
    own_score(plug_in, targets, messages)


def try_architecture(plug_in: str, game: Game, agents: Agents, predicts_lag: bool, batch_sizes: list[int]) -> None:
    """For plain agents, it ends with a real step of training, at each size that a batch will have."""
    is_plain = architecture_named(plug_in).plain
    if not is_plain:
        _check_axis_of_runs(plug_in, game, agents)
    build = load_plug_in(plug_in) if is_plain else partial(as_plain, plug_in)

    def fresh(training: bool, seed: int = 0) -> Pair:
        """The same weights and the same noise each time."""
        torch.manual_seed(seed)
        match made := build(game, agents):
            case nn.Module() as sender, nn.Module() as receiver:
                return Pair(sender, receiver, agents, TemporalLoss(agents, predicts_lag)).train(training)
        raise UserError(f"it returned {type(made).__name__}: return two nn.Modules, as `return sender, receiver`")

    def said(training: bool, targets: Tensor) -> Tensor:
        return fresh(training).sender(targets).flatten(1)

    def heard(training: bool, symbols: Tensor, candidates: Tensor) -> Tensor:
        answer = in_two_parts(fresh(training).receiver(symbols, candidates))
        return torch.cat([part for part in answer if part is not None], 1)

    if set(fresh(True).parameters()) & set(fresh(True).parameters()):
        raise UserError("two runs would share weights: build new modules in each call")
    (pair, first), (_, second) = ((fresh(True, seed), torch.rand(4)) for seed in (0, 1))
    if torch.equal(first, second):
        raise UserError("it sets torch's seed, so all runs would start alike: leave seeding to the workflow")
    _check_registered(pair)
    rounds = draw_rounds("rg", _ROUNDS, game, 0, seed=0)
    targets, candidates = torch.tensor(rounds.targets).float(), torch.tensor(rounds.candidates).float()
    for training in (True, False):
        for count in (1, _ROUNDS) if 1 in batch_sizes else (_ROUNDS,):  # a `squeeze()` does not survive one round
            symbols = _check_outputs(fresh(training), game, targets[:count].clone(), candidates[:count].clone())
        if training and not are_shares(symbols):
            fault = "in training its symbols are not shares that sum to 1: pass the logits through a Channel"
            if agents.estimator == "reinforce":
                raise UserError(fault)
            log.warning("%s: %s, or the receiver learns from what evaluation will not give it", plug_in, fault)
        _check_causality("sender", partial(said, training), targets)
        _check_causality("receiver", partial(heard, training), hardened(symbols), candidates)

    pair, position = fresh(True), torch.tensor(rounds.position)
    pair(targets.clone(), candidates, position, torch.zeros_like(position))[0].backward()
    if lacks_gradient(pair.sender):
        raise UserError("no gradient reaches the sender: pass its logits through a Channel, in place of an argmax")
    if not torch.equal(pair.eval().speak(Batch(targets.clone())), pair.speak(Batch(targets))):
        log.warning("%s: its messages vary from call to call, even in evaluation", plug_in)
    if is_plain:
        runs = [Run("", "temporal" if predicts_lag else "regular", "rg", 0, 0)]
        trainer = Trainer(PlainPack(plug_in, runs, game, agents), 1e-3)
        for size in batch_sizes:
            trainer.step(*training_batches(runs, game, size, size, "cpu")[0])


def _check_axis_of_runs(plug_in: str, game: Game, agents: Agents) -> None:
    for count in (2, 3):
        pairs = FastPack(plug_in, [Run("", "", "", 0, seed) for seed in range(count)], game, agents)
        for name, weight in pairs.named_parameters():
            if weight.shape[:1] != (count,):
                mend = "build it from the layers for packs, or write plain agents"
                raise UserError(f"{name} has no leading axis of runs, so all runs would share it: {mend}")


def _check_registered(pair: Pair) -> None:
    known = set(pair.parameters())
    for name, held in (item for module in pair.modules() for item in vars(module).items()):
        parts = held.values() if isinstance(held, dict) else held if isinstance(held, list | tuple) else []
        if any(set(part.parameters()) - known for part in parts if isinstance(part, nn.Module)):
            raise UserError(f"the layers in self.{name} would never train: keep them in an nn.ModuleList")


def _check_outputs(pair: Pair, game: Game, targets: Tensor, candidates: Tensor) -> Tensor:
    agents, rounds = pair.agents, len(targets)
    symbols = pair.sender(targets)
    _check("the sender's symbols", symbols, rounds=rounds, length=agents.message_length, vocabulary=agents.vocabulary)
    heard = in_two_parts(pair.receiver(symbols if pair.training else hardened(symbols), candidates))
    if not isinstance(heard, tuple | list) or len(heard) != 2:
        raise UserError(f"the receiver returned {type(heard).__name__}: return scores, or (scores, lag_logits)")
    scores, lag = heard
    _check("the receiver's scores", scores, rounds=rounds, candidates=game.distractors + 1)
    if pair.objective.names_lag:
        if lag is None:
            raise UserError(
                "the temporal loss needs (scores, lag_logits) of the receiver: return both, or set `losses: regular`"
            )
        _check("the receiver's lag_logits", lag, rounds=rounds, **{"horizon + 1": game.horizon + 1})
    return symbols.detach()


def _check(what: str, given: Any, **axes: int) -> None:
    if not isinstance(given, Tensor) or not given.is_floating_point():
        raise UserError(f"{what} are {getattr(given, 'dtype', type(given).__name__)}: return one tensor of floats")
    if not given.isfinite().all():
        raise UserError(f"{what} hold NaN or infinity before any training: keep them finite")
    expect_shape(what, given, **axes)


def _check_causality(agent: str, work: Callable[..., Tensor], *inputs: Tensor) -> None:
    """Later rounds are changed, and also looked for in the gradient, since an argmax hides a small change."""
    watched = [tensor.clone().requires_grad_() for tensor in inputs]
    output = work(*(tensor.clone() for tensor in watched))
    if not torch.allclose(output, work(*(tensor.clone() for tensor in inputs)), atol=1e-5):
        raise UserError(f"one seed gave the {agent} different outputs: draw every random number with torch")
    for seen in (1, _ROUNDS // 2, _ROUNDS - 1):
        changed = work(*(torch.cat([tensor[:seen], tensor.roll(seen, 0)[seen:]]) for tensor in inputs))
        leaks = not torch.allclose(changed[:seen], output[:seen], atol=1e-5)
        if output.requires_grad:
            earlier = (output[:seen] * torch.randn_like(output[:seen])).sum()
            slopes = torch.autograd.grad(earlier, watched, allow_unused=True, materialize_grads=True)
            leaks |= any(slope[seen:].abs().max() > 1e-6 * slope.abs().max() for slope in slopes)
            output = work(*(tensor.clone() for tensor in watched))
        if leaks:
            raise UserError(f"in the {agent}, a round sees a later one: {_CAUSALITY}")
