"""Runs, and the packs in which they are trained."""

from dataclasses import astuple, dataclass
from itertools import product

from refgames.seeds import seed_from
from refgames.temporal.settings import Temporal

COORDINATES = ["architecture", "loss", "train_env", "repeat_chance", "seed"]


@dataclass(frozen=True, order=True)
class Run:
    architecture: str
    loss: str
    train_env: str
    repeat_chance: float
    seed: int

    @property
    def name(self) -> str:
        return f"{self.architecture}-{self.loss}-{self.train_env}-p{self.repeat_chance}-s{self.seed}"

    def stream(self, *purpose: object) -> int:
        """A seed from all the coordinates. RG ignores the repetition chance, so a shared seed would repeat a run."""
        return seed_from(*astuple(self), *purpose)


def packs(settings: Temporal) -> dict[str, list[Run]]:
    """Packs are named by coordinates, so growing the grid leaves the old ones as they are."""
    found: dict[str, list[Run]] = {}
    axes = (settings.architectures, settings.losses, settings.train_envs, settings.repeat_chances, settings.seeds)
    for run in (Run(*coordinates) for coordinates in product(*axes)):
        block = run.seed // settings.seeds_per_pack
        found.setdefault(f"{run.architecture}-p{run.repeat_chance}-block{block}", []).append(run)
    return {name: sorted(runs) for name, runs in found.items()}
