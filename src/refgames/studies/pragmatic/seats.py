"""Tables for a grid that goes beyond the thesis: by who plays, and by the way to speak."""

from itertools import product

import numpy as np
import pandas as pd

from refgames import Results, Table, p_value, table
from refgames.report.ledger import decide
from refgames.stats.intervals import change_of_share
from refgames.stats.significance import holm, sign_test

from .claims import beam_is_worst, diverse_wins_hard_games, diversity_helps
from .grid import goes_beyond, has_other_models, has_seatings
from .results import mean_by_game, shortfall, with_interval

_NO_ESTIMATE = (None, None, None)


@table(only=goes_beyond, whole_sweep=has_seatings)
def gains(results: Results) -> Table:
    """What pragmatics gains, by who plays. The gain is over a speaker that has no listener in mind."""
    baseline, *others = results.speaker_variants
    rows = []
    by_first_judge: dict[tuple, pd.Series] = {}
    for seating, kind in product(results.seatings, dict.fromkeys(variant.kind for variant in others)):
        chosen = [variant for variant in others if variant.kind == kind]
        not_reranking = [variant._replace(reranks=False) for variant in chosen]
        plain, won, unranked = (
            mean_by_game(seating, "won", variants, results.difficulties)
            for variants in ([baseline], chosen, not_reranking)
        )
        gain = won - plain
        first = by_first_judge.setdefault((kind, seating.speaker.model, seating.listener.model), gain)
        gap, low, high = _NO_ESTIMATE if first is gain else change_of_share(gain - first, 2)
        rows.append(
            {
                **seating.players,
                "Way": kind,
                "No pragmatics": plain.mean(),
                **with_interval("Gain", change_of_share(gain)),
                "Owed to re-ranking": (won - unranked).mean() if chosen[0].reranks else None,
                "Gap to the first judge": gap,
                "Gap from": low,
                "Gap to": high,
            }
        )
    note = (
        "Accuracies, averaged over the difficulties and over a way's decoders. The gain is over no pragmatics. "
        "\"Owed to re-ranking\" is over the same decoders' own likeliest candidates. The gap is this judge's gain "
        "less the first judge's, on the same utterances. From and To are the ends of 95% intervals, over games."
    )
    return Table(rows, {"*": ".3f"}, note)


@table(only=goes_beyond, whole_sweep=has_seatings, prominence="plain")
def pragmatics(results: Results) -> Table:
    """Accuracy, fluency and cost of each way to speak. The ways are no pragmatics, re-ranking with each decoder, and
    RSA, which heeds the listener at every token."""
    rows, listed = [], results.speaker_variants
    for seating, difficulty in product(results.seatings, results.difficulties):
        won = {variant: mean_by_game(seating, "won", [variant], [difficulty]) for variant in listed}
        gains = {variant: won[variant] - won[listed[0]] for variant in listed[1:]}
        tests = holm({variant: sign_test(gain) for variant, gain in gains.items()})
        for variant in listed:
            rows.append(
                {
                    **seating.players,
                    "Games": difficulty,
                    "Way": variant.kind,
                    "Decoder": variant.method.label,
                    "B": variant.method.samples,
                    "Accuracy": won[variant].mean(),
                    **with_interval("Gain", change_of_share(gains[variant]) if variant in gains else _NO_ESTIMATE),
                    "p": tests[variant].shown if variant in tests else None,
                    "Perplexity": np.exp(mean_by_game(seating, "surprisal", [variant], [difficulty]).mean()),
                    "Runtime, s": variant.seconds(seating, difficulty),
                }
            )
    note = (
        "The gain is over no pragmatics, in the same games, with its 95% interval. p is from the exact sign test, "
        "which for one agent seed is McNemar's, with Holm's correction over the ways. Runtime is for 100 games, "
        "without the encoding of images. RSA also needs the speaker to encode the distractors."
    )
    return Table(rows, {"*": ".3f", "p": p_value, "Perplexity": ".1f", "Runtime, s": ".1f"}, note)


@table(only=lambda sweep: goes_beyond(sweep) and has_other_models(sweep), whole_sweep=has_seatings, prominence="plain")
def claims_by_seats(results: Results) -> Table:
    """The claims on accuracy, by who plays. Each is decided again for each choice of speaker and judge."""
    rows = []
    # Those on accuracy, which a judge can sway. Named here, so that an edit to one of them counts for this table too.
    names = [rule.__name__ for rule in (beam_is_worst, diverse_wins_hard_games, diversity_helps)]
    claims = [claim for claim in results.study.all("claim") if claim.name in names]
    for seating, claim in product(results.seatings, claims):
        seating.shortfall = shortfall(seating, needs_grid=False)
        row = decide(claim, seating)
        rows.append({**seating.players, "Claim": row["id"], "Verdict": row["verdict"], "Measured": row["measured"]})
    return Table(rows, note="By the ledger's rules, on those of the thesis's decoder settings that this grid has.")
