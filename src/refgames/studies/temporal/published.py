"""What Lipinski et al. call things, and the values in their tables and text."""

import csv
from collections import defaultdict
from functools import cache
from pathlib import Path

from refgames.signalling import environments
from refgames.signalling.settings import BUILT_IN

ARCHITECTURES = ("base", "temporal", "temporal_r", "attention")
IN_THE_MAIN_TEXT = ("base", "temporal", "temporal_r")
REMEMBERING = ARCHITECTURES[1:]
"""The three whose sender can see earlier rounds."""
REFERRING = ("temporal", "temporal_r")
"""The two whose receiver can too. That of the released Attention has no past to refer to."""
LOSSES = {"regular": "Regular", "temporal": "Temporal"}
ENVIRONMENTS = {name: environment.label for name, environment in environments.ENVIRONMENTS.items()}
TEXT_ENVS = ("always_same", "never_same", "rg", "rg_hard", "trg", "trg_hard")
"""The six that the paper's text defines."""
REPEATING_ENVS = ("always_same", "trg", "trg_hard")
"""The three on which it looks for temporal references."""
AS_PLAYED = ("always_same", "trg", "trg_hard_walk")
"""The same three as they made its numbers."""
COMPOSITIONALITY = ("topsim", "posdis", "bosdis")
HEADLINE_LAG = 4
"""The lag of the paper's main tables."""

SETTINGS = {
    "architectures": "base, temporal, temporal_r; attention in the appendix", "losses": "regular, temporal",
    "train_envs": "rg, trg", "repeat_chances": "0.25, 0.5, 0.75", "epochs": "600", "learning_rate": "0.001",
    "game.attributes": "8", "game.values": "8", "game.distractors": "10", "game.horizon": "8",
    "agents.hidden": "128", "agents.cell": "lstm", "agents.vocabulary": "26", "agents.message_length": "5",
    "agents.temperature": "1.0", "agents.length_penalty": "0", "agents.estimator": "gumbel",
    "number of seeds": "10", "rounds in all": "20000", "optimiser": "Adam",
}  # fmt: skip
"""Its Table 3. The architectures, the training environments and the number of seeds are from its text."""

IN_THE_TEXT: dict[str, tuple[str, dict[str, tuple[float, ...]]]] = {
    "accuracy": (
        "Published: over 95, about 72 and 85",
        {"rg": (95,), "rg_hard": (72,), "trg_hard": (85,), "rg_hard_walk": (72,), "trg_hard_walk": (85,)},
    ),
    "topsim": ("Published: 0.1 to 0.2", {"rg": (0.1, 0.2)}),
    "repeated_targets": ("Published", {"rg": (1,), "rg_hard": (1,), "trg": (50,)}),
}
"""For a score: what the paper says of it, and the values by environment."""


def architecture_label(name: str) -> str:
    """A plug-in keeps its name.

    >>> architecture_label("temporal_r"), architecture_label("gru_agents")
    ('TemporalR', 'gru_agents')
    """
    return name.title().replace("_", "") if name in BUILT_IN else name


def published_value(table: int | None, row: str, column: object) -> float | None:
    """A row is its coordinates, joined by spaces. In a table of pairs, row and column are the two, in sorted order."""
    return _values().get((str(table), row, str(column)))


def largest_m(architecture: str) -> dict[str, list[float]]:
    """By environment, the values in Table 1 for any loss and training environment."""
    found = defaultdict(set)
    for (table, row, environment), number in _values().items():
        if table == "1" and row.split()[0] == architecture:
            found[environment].add(number)
    return {environment: sorted(values) for environment, values in found.items()}


@cache
def _values() -> dict[tuple[str, str, str], float]:
    lines = Path(__file__).with_suffix(".csv").read_text(encoding="utf-8").splitlines()
    return {(table, row, column): float(number) for table, row, column, number in csv.reader(lines[1:])}
