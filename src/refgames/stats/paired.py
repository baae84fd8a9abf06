"""Tests on a table with a row per game or run, and a column per treatment. Incomplete rows are left out."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from refgames.stats.outcome import (
    ALL_MISSING,
    NO_VARIATION,
    TOO_FEW_GROUPS,
    TOO_FEW_VALUES,
    Outcome,
    holm,
    holm_over_pairs,
)


def friedman(table: pd.DataFrame) -> Outcome:
    """Friedman's test, corrected for ties. The effect is Kendall's W."""
    ranks = _centred_ranks(table)
    if isinstance(ranks, Outcome):
        return ranks
    games, treatments = ranks.shape
    agreement = float((ranks.sum(0) ** 2).sum() / (games * (ranks**2).sum()))
    return Outcome(float(stats.chi2.sf(games * (treatments - 1) * agreement, treatments - 1)), agreement)


def cochran_q(won: pd.DataFrame) -> Outcome:
    """Cochran's Q, which is Friedman's statistic on wins and losses."""
    return friedman(won.astype(float))


def mcnemar(won: pd.DataFrame) -> dict[tuple[str, str], Outcome]:
    """McNemar's exact test of every pair, with Holm's correction."""
    complete = won.dropna().astype(int)
    return holm({(a, b): sign_test(complete[a] - complete[b]) for a, b in combinations(won, 2)})


def sign_test(differences: pd.Series) -> Outcome:
    """Exact and two-sided, without the pairs that are equal."""
    present = differences.dropna().to_numpy(float).round(12)
    if len(present) < 2:
        return TOO_FEW_VALUES if len(present) else ALL_MISSING
    gains, losses = (present > 0).sum(), (present < 0).sum()
    if not gains + losses:
        return NO_VARIATION
    return Outcome(min(1.0, 2 * float(stats.binom.cdf(min(gains, losses), gains + losses, 0.5))))


def conover_paired(table: pd.DataFrame) -> dict[tuple[str, str], Outcome]:
    """Conover's test of every pair after Friedman's, with Holm's correction."""
    pairs, ranks = list(combinations(table, 2)), _centred_ranks(table)
    if isinstance(ranks, Outcome):
        return dict.fromkeys(pairs, ranks)
    if (ranks == ranks[0]).all():
        return dict.fromkeys(pairs, Outcome(obstacle="every game ranks them alike"))
    import scikit_posthocs  # a second that the other tests can do without

    return holm_over_pairs(scikit_posthocs.posthoc_conover_friedman(table.dropna().to_numpy(float)), list(table))


def wilcoxon(differences: pd.Series) -> Outcome:
    """Wilcoxon's signed-rank test, without the pairs that are equal."""
    present = differences.dropna().round(12)
    if len(present) < 2:
        return TOO_FEW_VALUES if len(present) else ALL_MISSING
    return Outcome(float(stats.wilcoxon(present[present != 0]).pvalue)) if present.any() else NO_VARIATION


def _centred_ranks(table: pd.DataFrame) -> np.ndarray | Outcome:
    complete = table.dropna().to_numpy(float)
    if complete.shape[1] < 2:
        return TOO_FEW_GROUPS
    if len(complete) < 2:
        return TOO_FEW_VALUES if len(complete) else ALL_MISSING
    ranks = stats.rankdata(complete, axis=1) - (complete.shape[1] + 1) / 2
    return ranks if ranks.any() else NO_VARIATION
