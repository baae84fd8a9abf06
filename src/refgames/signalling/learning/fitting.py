"""`fit`, which trains a pair, a population, or a list of either."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from statistics import fmean
from types import SimpleNamespace
from typing import Any, TypeAlias, TypeVar

import numpy as np
import torch
from torch import nn

from refgames.runtime.errors import UserError
from refgames.runtime.progress import with_bar
from refgames.signalling.learning.learner import Learner
from refgames.signalling.learning.optimisers import Schedule
from refgames.signalling.learning.together import Together
from refgames.signalling.population import in_mode
from refgames.signalling.seeding import Seed, as_coordinates, seeded
from refgames.signalling.worlds import Rounds, World
from refgames.storage.checkpoints import Checkpoints

T = TypeVar("T")
ForEach: TypeAlias = T | list[T] | None
_NEVER_SHARED = ("between", "watch", "writer")


def fit(
    players: nn.Module | Sequence[nn.Module],
    world: World,
    steps: int,
    *,
    batch_size: int = 128,
    learning_rate: ForEach[Schedule | Mapping[str, Schedule]] = 0.001,
    optimiser: Callable[..., Any] | None = None,
    temperature: Callable[[float], float] | None = None,
    rounds: ForEach[int | Rounds] = None,
    between: ForEach[Callable[[int], object]] = None,
    watch: ForEach[Callable[[], Mapping[str, Any]]] = None,
    validation: ForEach[Rounds] = None,
    patience: int | None = None,
    writer: Any = None,
    every: int = 100,
    seed: ForEach[Seed] = None,
    compile_after: int = 4000,
    checkpoints: Checkpoints | None = None,
    device: str | None = None,
) -> Any:
    """Trains the players, and returns their learning curve, which has a row for `every` so many steps.

    A list of players trains as one compiled pack, and gives a list of curves. If a training diverges, you are warned.

    - `batch_size`: Rounds in a step. They are new and consecutive. The default is 128.
    - `rounds`: Draw so many rounds once, and sample each batch from those.
    - `learning_rate`: A number, or a function of the share of the steps that is done. A dict gives each part its own,
      as in `{"sender": 0.001, "receiver": 0.01}`. A population's parts are `senders` and `receivers`. The longest name
      that fits a weight counts, and `""` fits all. The default is 0.001.
    - `optimiser`: A class of `torch.optim`, or a `partial` of one with its other arguments. LBFGS, which repeats a
      step, does not serve. The default is Adam.
    - `temperature`: A function of the share of the steps that is done, for the two Gumbel estimators. `lambda done: 2 -
      1.5 * done` anneals it.
    - `every`: Steps for each row of the curve. The default is 100.
    - `watch`: A function that returns a dict of numbers, which become columns of the curve. A name that is taken gains
      `_watched`. In a study, the log and `refgames status` show the latest.
    - `writer`: TensorBoard's `SummaryWriter`, which gets each row as it is made. It needs the package `tensorboard`.
    - `between`: A function that is called before each step, with its number.
    - `seed`: Fixes the rounds and the noise. Without it, torch's own seed does, which also fixes the first weights.
    - `checkpoints`, `device`: In a step of a study, pass on what it is given.

    `validation` is any rounds, which add `validation_loss` and `validation_accuracy` to the curve. After `patience`
    rows without a higher accuracy, or a lower loss at the same accuracy, training stops. The agents get their best
    weights back, and the curve stays whole, with that row marked `is_kept`.

    For a pack, `seed`, `learning_rate`, `rounds` and `validation` may be lists with a value for each run, and
    `between`, `watch` and `writer` must be. Each run has its own rounds, noise and optimiser, so one that diverges or
    stops early harms no other.

    The runs of a pack take turns until they have made `compile_after` steps between them. Then the pack is compiled,
    and its gradients are compared with those of your modules. If they differ, the runs go on taking turns. So they do
    with these, which prevent compiling:

    - `Categorical` or `multinomial`: Use a `Channel`, or take the largest of `logits + gumbel_like(logits)`.
    - An `if` on a tensor, on the step or on `progress`; `.item()`; numpy: Compute with tensors, as in `torch.where`.
    - A count or a running mean in a plain attribute: Keep it in a buffer.
    - Runs with different settings, or a pairing that keeps changing, such as `at_random`: Put only like runs in one
      pack.

    The comparison is repeated for one run every 250 steps, and at the end. If your agents read a value that has changed
    since they were compiled, such as a global variable, it stops the training.
    """
    checkpoints = checkpoints or Checkpoints()
    options = dict(locals())
    if not isinstance(world, World):
        raise UserError(f"the second argument of `fit` is {type(world).__name__}: give a World, as World(objects, …)")
    is_a_pack = isinstance(players, Sequence | nn.ModuleList)
    pack: Any = options.pop("players") if is_a_pack else [players]
    learners = [
        Learner(member.to(device) if device else member, of_member)
        for member, of_member in zip(pack, _for_each(pack, options, is_a_pack), strict=True)
    ]
    together = Together(learners, compile_after if is_a_pack else None)

    def latest(_: int) -> dict[str, float]:
        rows = [learner.latest() for learner in learners]
        return {name: fmean(row[name] for row in rows if name in row) for name in rows[0]}

    with seeded(0, learners[0].device), _without_denormals(), ExitStack() as modes:
        for learner in learners:
            modes.enter_context(in_mode(learner.players, training=True))
            learner.check(0)
        for number in with_bar(checkpoints.count(steps, together.state, together.restore, loss=latest), steps, latest):
            together.step(number)
    curves = [learner.end() for learner in learners]
    return curves if is_a_pack else curves[0]


def _for_each(pack: Sequence[nn.Module], options: dict[str, Any], is_a_pack: bool) -> Iterator[SimpleNamespace]:
    """The options of each member of the pack."""
    learning = [weight for member in pack for weight in member.parameters() if weight.requires_grad]
    if not pack or len(set(learning)) < len(learning):
        raise UserError("a pack needs one pair or more, which share no weights that learn: build each one anew")
    # For a run alone, a tuple is one seed.
    kinds = (list, tuple, range, np.ndarray) if is_a_pack else (list,)
    lists = {name: value for name, value in options.items() if type(value) in kinds}
    for name, value in options.items():
        is_shared = name in _NEVER_SHARED and value and len(pack) > 1
        if len(value) != len(pack) if name in lists else is_shared:
            raise UserError(f"`{name}` should be a list with a value for each of the {len(pack)} players")
    for name in lists.keys() - {*_NEVER_SHARED, "learning_rate", "rounds", "validation", "seed"}:
        raise UserError(f"`{name}` is the same for a whole pack: give one value")
    for place in range(len(pack)):
        found = SimpleNamespace(**options | {name: values[place] for name, values in lists.items()})
        found.seed = as_coordinates(found.seed)
        if is_a_pack and "seed" not in lists:
            found.seed += (place,)
        yield found


@contextmanager
def _without_denormals() -> Iterator[None]:
    """Numbers so near zero are slow, and late in training there are many."""
    before = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(before)
