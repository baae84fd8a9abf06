"""How far two results agree: the outcome of a comparison, and what the studies' comparisons share."""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

IDENTICAL, WITHIN_SPREAD, DIFFERENT = VERDICTS = ("identical", "equal within the spread", "different")
TOLERANCE = 1e-6
LEVEL = 0.01
"""The chance of a false alarm that each family of tests may take, shared among its tests."""


@dataclass(frozen=True)
class Agreement:
    shared: str
    """What was compared, such as "48 runs"."""
    identical: bool
    differences: list[str] = field(default_factory=list)
    """Where they differ by more than the spread, the worst first."""
    whole: bool = False
    """Whether neither has a cell or a seed that the other lacks."""

    @property
    def verdict(self) -> str:
        return DIFFERENT if self.differences else IDENTICAL if self.identical else WITHIN_SPREAD


def are_identical(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    """On the rows and columns that they share, of which there must be some."""
    first, second = first.align(second, join="inner")
    close = np.isclose(first.to_numpy(float), second.to_numpy(float), TOLERANCE, TOLERANCE, equal_nan=True)
    return bool(close.size and close.all())


def gaps(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Infinite where one side alone has a value."""
    return (first - second).abs().mask(first.isna() != second.isna(), math.inf)
