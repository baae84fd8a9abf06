"""One run's step, traced down to torch's operators, mapped over the runs of a pack, and compiled.

The game is written once, in the players' `forward`. Its random draws are lifted out of the graph, and each run makes
them from its own stream, exactly as its modules would.

On a GPU, the gradients of all runs come from one replayed CUDA graph a step, and numbers are read back only for a row
of the curve, a checkpoint, a comparison with the modules, or the report of progress each second. Each run's noise and
optimiser still cost kernel launches of their own. This is untested on a card.
"""

import re
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, functionalize, vmap
from torch.nn.attention import SDPBackend, sdpa_kernel

from refgames.signalling.learning.learner import Learner, tally
from refgames.signalling.objectives import Batch
from refgames.signalling.seeding import seeded
from refgames.signalling.worlds import Rounds

_TALLY = "the loss and the wins"
_BLIND_DRAWS = re.compile(r"aten\.(rand(n|int|perm)?(_like)?\..*|(uniform|normal|exponential)_\..*|bernoulli_\.float)")
_TOLERANCE = 2e-3


class Untraceable(Exception):
    pass


def _tensors_of(players: nn.Module) -> dict[str, Tensor]:
    """Its weights and buffers, each once. torch's own walks take three times as long."""
    names = {
        tensor: f"{part}.{name}".lstrip(".")
        for part, module in players.named_modules()
        for name, tensor in (module._parameters | module._buffers).items()
        if tensor is not None
    }
    return {name: tensor for tensor, name in names.items()}


def _outcome(players: nn.Module, tensors: dict[str, Tensor], batch: Batch) -> dict[str, Tensor]:
    """By their names, the gradient of each weight that has one, and each buffer's new value. Nothing is changed."""
    buffers = {
        name: tensors[name].clone() for name, held in _tensors_of(players).items() if not isinstance(held, nn.Parameter)
    }
    loss, right = functional_call(players, state := tensors | buffers, tuple(batch))
    learning = {name: tensor for name, tensor in tensors.items() if tensor.requires_grad}
    gradients = zip(learning, torch.autograd.grad(loss, [*learning.values()], allow_unused=True), strict=True)
    found = {name: gradient for name, gradient in gradients if gradient is not None}
    return found | {name: state[name].detach() for name in buffers} | {_TALLY: tally(loss, right, batch.lag)}


def _plainly(run: Learner) -> dict[str, Tensor]:
    """The outcome of the step that a run has begun, by its own modules."""
    return _outcome(run.players, _tensors_of(run.players), run.batch())


def _notes_of(players: nn.Module) -> dict[str, Any]:
    """What a `forward` could write to, besides buffers."""

    def note(value: Any) -> Any:
        if isinstance(value, list | dict):
            return len(value)
        return repr(value) if isinstance(value, int | float) else id(value)

    return {
        f"{part}.{name}": note(value)
        for part, module in players.named_modules()
        for name, value in vars(module).items()
        if not name.startswith("_flat_weight")  # where torch's recurrent layers keep theirs
    }


class Graph:
    """The step that one run has begun, as a function that gives the gradients of `size` such runs at once."""

    def __init__(self, run: Learner, size: int) -> None:
        from torch.fx.experimental.proxy_tensor import make_fx  # which takes seconds to import

        self.size, self.world, self.device = size, run.options.world, run.device
        players = run.players
        notes = []
        for _ in range(2):
            _plainly(run)
            notes.append(_notes_of(players))
        for name in (name for name, note in notes[1].items() if notes[0].get(name) != note):
            raise Untraceable(f"each step changes {name}: keep it in a buffer")

        def of_one_run(tensors: dict[str, Tensor], parts: dict[str, Any]) -> dict[str, Tensor]:
            def clock() -> Any:
                self._asks_for_progress = True
                return parts["clock"]

            return _outcome(players, tensors, run.begun._replace(**parts)._replace(clock=clock))

        self._asks_for_progress = False
        parts = {name: part[0] for name, part in self._stacked([run])[1].items()}
        trace = partial(make_fx, tracing_mode="fake", _allow_non_fake_inputs=True)
        # Without its fused kernels, torch takes recurrent layers and attention apart, so that they can be mapped.
        with (
            torch.backends.mkldnn.flags(False, allow_tf32=None),
            torch.backends.cudnn.flags(False),
            sdpa_kernel(SDPBackend.MATH),
        ):
            single = trace(of_one_run)(_tensors_of(players), parts)
        draws = [
            node for node in single.graph.nodes if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        ]
        self._draws = [*map(self._lifted, draws)]
        self._noise = [torch.stack([draw()] * size) for draw in self._draws]

        def with_noise(tensors: Any, parts: Any, noise: list[Tensor]) -> dict[str, Tensor]:
            return torch.fx.Interpreter(single).run(tensors, parts, initial_env=dict(zip(draws, noise, strict=True)))

        def of_all_runs(*inputs: Any) -> dict[str, Tensor]:
            return {name: part.contiguous() for name, part in vmap(functionalize(with_noise))(*inputs).items()}

        with torch.no_grad():
            mapped = trace(of_all_runs)(*self._stacked([run]), self._noise)
        options: Any = {"triton.cudagraphs": True} if run.device.type == "cuda" else {"cpp.use_decompose_tanh": True}
        self._compiled = torch.compile(mapped, fullgraph=True, dynamic=False, options=options)

    def _lifted(self, draw: Any) -> Any:
        """The same draw, outside the graph. Of a tensor that it is given, it may use only the shape."""
        if not _BLIND_DRAWS.fullmatch(str(draw.target)):
            raise Untraceable(f"{draw.target} draws from chances that it is given: add `gumbel_like` noise to logits")

        def like(node: Any) -> Tensor:
            traced = node.meta["val"]
            return torch.empty_strided(traced.shape, traced.stride(), dtype=traced.dtype, device=traced.device)

        return partial(draw.target, *torch.fx.map_arg(draw.args, like), **draw.kwargs)

    def draw_noise(self, place: int) -> None:
        """That of one run's next step, from torch's generator as it stands."""
        for noise, draw in zip(self._noise, self._draws, strict=True):
            noise[place] = draw()

    @torch.no_grad()
    def _stacked(self, runs: list[Learner]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """The graph's inputs. The first run fills the places of those that have stopped."""
        runs = runs + runs[:1] * (self.size - len(runs))
        tensors = [_tensors_of(run.players) for run in runs]
        fields = zip(*(run.rounds for run in runs), strict=True)
        joined = Rounds._make(None if parts[0] is None else np.concatenate(parts) for parts in fields)
        seen = Batch.of(joined, self.world, self.device)._asdict()
        parts = {name: part.unflatten(0, (self.size, -1)) for name, part in seen.items() if isinstance(part, Tensor)}
        batch = runs[0].begun
        done = batch.clock() if self._asks_for_progress else 0.0  # asking keeps a longer training from going on
        # As tensors, so that code which branches on one cannot be traced, and nothing takes it for a constant.
        for name, number in {"step": batch.step, "clock": done, "temperature": batch.temperature}.items():
            if number is not None:
                parts[name] = torch.full((self.size,), number, device=self.device)
        return {name: torch.stack([of_run[name] for of_run in tensors]) for name in tensors[0]}, parts

    @torch.no_grad()
    def _outcomes(self, runs: list[Learner]) -> list[dict[str, Tensor]]:
        found = self._compiled(*self._stacked(runs), self._noise)
        return [dict(zip(found, of_run, strict=True)) for of_run in zip(*found.values(), strict=True)]

    def backward(self, runs: list[Learner]) -> list[Tensor]:
        """Leaves each run as its own forward and backward pass would. Returns what each adds to its curve."""
        outcomes = self._outcomes(runs)
        for run, outcome in zip(runs, outcomes, strict=False):
            for name, tensor in _tensors_of(run.players).items():
                if isinstance(tensor, nn.Parameter):
                    tensor.grad = outcome.get(name)
                else:
                    tensor.copy_(outcome[name])
        return [outcome[_TALLY] for outcome in outcomes]

    def disagreement(self, runs: list[Learner], places: Iterable[int]) -> str:
        """What differs between the graph and the modules of the runs in these places, if anything does.

        Rounding can tip one draw to another symbol, so a run has three tries, each with other noise.
        """
        faults = dict.fromkeys(places, "")
        for attempt in range(3):
            for place in faults:
                with seeded(attempt, self.device):
                    self.draw_noise(place)
            outcomes = self._outcomes(runs)
            for place in [*faults]:
                with seeded(attempt, self.device):
                    faults[place] = _first_unlike(outcomes[place], _plainly(runs[place]))
            if not (faults := {place: name for place, name in faults.items() if name}):
                return ""
        return "in run {}, the graph and the modules differ on {}".format(*min(faults.items()))


def _first_unlike(found: dict[str, Tensor], expected: dict[str, Tensor]) -> str:
    """Gradients can be zero but for rounding, so none is measured far below the largest. A diverged run passes."""
    expected[_TALLY], found[_TALLY] = expected[_TALLY][:1], found[_TALLY][:1]  # a tie may be won or lost
    sizes = {name: part.double().norm() for name, part in expected.items()}
    floor = 1e-2 * max(size for name, size in sizes.items() if "." in name) + 1e-4
    for name in found | expected:
        if name not in found or name not in expected:
            return name
        if (found[name].double() - expected[name].double()).norm() > _TOLERANCE * (sizes[name] + floor):
            return name
    return ""
