"""What the study's architectures, losses and environments are called, in files and in print."""

import pkgutil
from pathlib import Path

PUBLISHED_ARCHITECTURES = ("base", "temporal", "temporal_r", "attention")
LOSSES = {"regular": "Regular", "temporal": "Temporal"}
ENVIRONMENTS = {
    "always_same": "Always Same",
    "never_same": "Never Same",
    "rg": "RG",
    "rg_hard": "RG Hard",
    "trg": "TRG",
    "trg_hard": "TRG Hard",
    "rg_hard_walk": "RG Hard walk",
    "trg_hard_walk": "TRG Hard walk",
}
TEXT_ENVIRONMENTS = tuple(ENVIRONMENTS)[:6]
"""The six that the paper's text defines."""
REPEATING_ENVIRONMENTS = ("always_same", "trg", "trg_hard")
"""The three on which it looks for temporal references."""


def architecture_names() -> list[str]:
    """The modules of `architectures/`, found without importing torch. The paper's come first."""
    found = {module.name for module in pkgutil.iter_modules([str(Path(__file__).with_name("architectures"))])}
    return [*PUBLISHED_ARCHITECTURES, *sorted(found - set(PUBLISHED_ARCHITECTURES))]


def architecture_label(name: str) -> str:
    """
    >>> architecture_label("temporal_r")
    'TemporalR'
    """
    return name.title().replace("_", "")
