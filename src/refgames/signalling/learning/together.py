"""The steps of a pack of plain modules: by turns at first, and then as one compiled graph.

Only the gradients come from the graph. Each run's modules keep their weights, so its optimisers, its `between` and
its `watch` work as they do for a run alone.
"""

import logging
from typing import Any

import torch
from torch import nn

from refgames.runtime.errors import UserError
from refgames.signalling.learning.graphs import Graph, Untraceable
from refgames.signalling.learning.learner import Learner
from refgames.signalling.settings import Agents

log = logging.getLogger(__name__)

_CHECK_EVERY = 250
_PLAIN = {bool, int, float, str, Agents}


class Together:
    """It compiles once the runs have taken `compile_after` steps in all without a change of form. None means never."""

    def __init__(self, learners: list[Learner], compile_after: int | None) -> None:
        self.learners, self.compile_after = learners, compile_after
        self.graph: Graph | None = None
        self.form, self.steady = "", 0
        self._has_said_why = False

    def step(self, number: int) -> None:
        active = [learner for learner in self.learners if not learner.has_stopped]
        if self.compile_after is None or not active:
            for learner in active:
                learner.begin(number)
                learner.learn()
            return
        random_states = []
        for learner in active:
            learner.begin(number)
            random_states.append(torch.get_rng_state())
        graph = self._graph_for(active, number)
        for place, learner in enumerate(active):
            learner.reseed("step", number)  # for a card's generator
            torch.set_rng_state(random_states[place])
            if graph:
                graph.draw_noise(place)
            else:
                learner.learn()
        if graph:
            for learner, tallied in zip(active, graph.backward(active), strict=False):
                learner.finish(tallied)

    def _graph_for(self, runs: list[Learner], number: int) -> Graph | None:
        first, *others = [[run.begun.pairs, *map(_form, run.players.modules())] for run in runs]
        is_alike = all(other == first for other in others)
        if not is_alike or repr(first) != self.form:
            if number and not self._has_said_why:
                log.warning("the runs take turns while their modules, settings or pairings differ or keep changing")
                self._has_said_why = True
            self.graph, self.form, self.steady = None, repr(first), 0
        self.steady += len(self.learners) * is_alike
        if self.steady <= (self.compile_after or 0):
            return None
        is_due = number % _CHECK_EVERY == 0 or number + 1 == runs[0].options.steps
        if not self.graph:
            self._compile(runs)
        elif is_due and (fault := self.graph.disagreement(runs, [number // _CHECK_EVERY % len(runs)])):
            raise UserError(
                f"by step {number}, {fault}. The agents depend on a value that has changed since they were "
                "compiled: keep it in a buffer, or give `fit` one pair at a time"
            )
        return self.graph

    def _compile(self, runs: list[Learner]) -> None:
        try:
            graph = Graph(runs[0], len(self.learners))
            if fault := graph.disagreement(runs, range(len(runs))):
                raise Untraceable(fault)
        except Exception as error:  # whatever is wrong with the agents themselves shows in their turns
            cause = str(error).strip().partition("\n")[0][:300]
            log.warning("the runs take turns, which is slower, since they could not be compiled: %s", cause)
            log.info("", exc_info=True)
            self.compile_after = None
        else:
            log.info("the %d runs train as one compiled graph, which agrees with their modules", len(runs))
            self.graph = graph

    def state(self) -> dict[str, Any]:
        pack = [self.compile_after, self.form, self.steady]
        return {"runs": [learner.state() for learner in self.learners], "pack": pack}

    def restore(self, state: dict[str, Any]) -> None:
        self.compile_after, self.form, self.steady = state["pack"]
        for learner, saved in zip(self.learners, state["runs"], strict=True):
            learner.restore(saved)


def _form(module: nn.Module) -> list[Any]:
    """What a graph takes for granted of a module: its class, its plain attributes, and which of its weights learn."""
    attributes = [item for item in vars(module).items() if type(item[1]) in _PLAIN]
    weights = [weight for weight in module._parameters.values() if type(weight) is nn.Parameter]
    return [type(module).__qualname__, attributes, [(weight.shape, weight.requires_grad) for weight in weights]]
