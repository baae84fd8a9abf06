"""The pragmatic study's tables."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import pandas as pd

from refgames import Results, Table, p_value, table
from refgames.stats.intervals import change_of_share, mean_of
from refgames.stats.significance import FEW, TOO_FEW_GROUPS, conover_paired, friedman, mcnemar

from .grid import METRICS, methods
from .published import published
from .results import with_interval
from .settings import Pragmatic

_AS_THEY_CALL_IT = {"easy": "easy", "nearest": "hard"}
_SEEDS = "Accuracy is tested for each agent seed, and the other metrics on a game's mean over seeds."


def _cells(settings: Pragmatic) -> dict[str, list[Any]]:
    return {"difficulty": settings.difficulties, "samples": [method.samples for method in methods(settings)]}


def _numbered(first: int, difficulty: str | None, samples: int) -> str | None:
    """The thesis has a table of performance for each of its cells, and then one of n-grams for each."""
    theirs: list[Any] = [*product(("easy", "hard"), (5, 10, 25))]
    return f"table_5_{first + theirs.index((difficulty, samples))}" if (difficulty, samples) in theirs else None


def _performance_name(difficulties: list[str], difficulty: str, samples: int) -> str:
    """In a grid without nearest games, our hard games take their tables."""
    theirs = _AS_THEY_CALL_IT.get(difficulty) if "nearest" in difficulties else difficulty
    return _numbered(1, theirs, samples) or f"performance_{difficulty}_{samples}"


@table(
    name=_performance_name,
    over=_cells,
    prominence=lambda difficulty, samples: "headline" if (difficulty, samples) == ("easy", 10) else "plain",
)
def performance(results: Results, difficulty: str, samples: int) -> Table:
    """Accuracy, entropy and runtime with {samples} candidates, on {difficulty} games. Any published values are the
    thesis's, with its own agents. The games that it calls hard are our nearest ones, and it played none like our hard
    ones."""
    columns = {
        "Accuracy": "accuracy",
        "From": "accuracy_low",
        "To": "accuracy_high",
        "Published accuracy": "accuracy",
        "SD over seeds": "accuracy_seed_sd",
        "By the listener": "listener_accuracy",
        "Entropy": "entropy",
        "Published entropy": "entropy",
        "Runtime, s": "runtime_s",
        "Published runtime, s": "runtime_s",
    }
    if len(results.seeds) == 1:
        del columns["SD over seeds"]
    note = (
        "Accuracy is the share of games that the judge decides for the target, and From and To are Wilson's 95% "
        "interval for it. The listener's own verdict flatters, since it helped to choose. Entropy is the speaker's "
        "doubt about its next token, in nats. Runtime is for 100 games."
    )
    rows = _beside_theirs(results, difficulty, samples, columns, _AS_THEY_CALL_IT.get(difficulty, ""))
    return Table(rows, {"*": ".3f", "Published accuracy": ".2f", "Published runtime, s": ".1f"}, note)


@table(
    name=lambda difficulty, samples: _numbered(7, difficulty, samples) or f"ngrams_{difficulty}_{samples}",
    over=_cells,
    prominence="plain",
)
def ngrams(results: Results, difficulty: str, samples: int) -> Table:
    """Diversity of {samples} candidates, on {difficulty} games. It counts the different runs of one, two and three
    words in a game's candidates."""
    columns, formats = {}, {}
    for (kind, word, form), n in product([("distinct", "normalised", ".3f"), ("absolute", "absolute", ".0f")], "123"):
        for label in (f"{word.title()} {n}", f"Published {word} {n}"):
            columns[label] = f"{kind}_{n}"
            formats[label] = form
    note = (
        "Normalised counts are per word, and absolute counts are for 100 games. "
        "One decoding serves every difficulty, so the counts do not depend on it."
    )
    return Table(_beside_theirs(results, difficulty, samples, columns, difficulty), formats, note)


@table(name="reference_accuracies_{difficulty}", over="difficulties", prominence="plain")
def reference_accuracies(results: Results, difficulty: str) -> Table:
    """What re-ranking adds, on {difficulty} games. Its accuracy stands beside that of the decoder's first candidate, of
    the best one in hindsight, and of a caption from the corpus."""
    columns = {
        "accuracy": "Re-ranked",
        "accuracy_without_reranking": "Without re-ranking",
        "accuracy_in_hindsight": "Best in hindsight",
        "listener_accuracy": "By the listener",
        "accuracy_with_captions": "Corpus captions",
    }
    rows = _every_method(results, results.cells.loc[difficulty], columns)
    return Table(rows, {"*": ".3f"}, "All but the listener's are the judge's verdicts.")


@table(name="fluency_{difficulty}", over="difficulties", prominence="plain")
def fluency(results: Results, difficulty: str) -> Table:
    """Fluency on {difficulty} games. Perplexity says how surprised a language model is by what was said."""
    columns = {"perplexity": "Chosen", "candidate_perplexity": "Sampled candidates"}
    games = min(results.games, results.fluency.games)
    note = f"Geometric means under {results.fluency.model}, over the first {games} games. Lower is more fluent."
    return Table(_every_method(results, results.cells.loc[difficulty], columns), {"*": ".1f"}, note)


@table(name="weight_sweep_{difficulty}", over="difficulties", prominence="plain")
def weight_sweep(results: Results, difficulty: str) -> Table:
    """Accuracy by the speaker's weight λ, on {difficulty} games. Re-ranking gives the listener the rest."""
    accuracy = results.sweep.set_index(["difficulty", "method", "speaker_weight"])["accuracy"].unstack()
    columns = {weight: f"λ {weight:g}" for weight in sorted(results.weight_sweep)}
    note = "At 0 the listener alone chooses, and at 1 the speaker. The released code is near 0.001."
    return Table(_every_method(results, accuracy.loc[difficulty], columns), {"*": ".3f"}, note)


@table(prominence="plain", needs="pictures")  # what was said goes wherever the pictures go
def sample_games(results: Results) -> Table:
    """What each decoder chose to say in the sample games."""
    rows = [
        {
            "Difficulty": game["difficulty"],
            "Game": game["game"],
            "Decoder": decoder["label"],
            "Utterance": decoder["candidates"][decoder["chosen"]],
            "Outcome": "won" if decoder["won"] else "lost",
        }
        for game in results.samples["games"]
        for decoder in game["decoders"]
    ]
    return Table(rows, note=f"Of {min(results.by_size)} candidates.")


def _beside_theirs(results: Results, difficulty: str, samples: int, columns: dict[str, str], theirs: str) -> list[dict]:
    """`columns` go by their labels. A "Published" one is the thesis's, if that has the difficulty `theirs`."""
    rows = []
    for method in results.by_size[samples]:
        row: dict[str, Any] = {"Decoder": method.label}
        for label, column in columns.items():
            if not label.startswith("Published"):
                row[label] = float(results.cells[column][difficulty, method.name])
            elif theirs in ("easy", "hard"):
                row[label] = float(their_row[column]) if (their_row := published().get((theirs, method))) else None
        rows.append(row)
    return rows


def _every_method(results: Results, by_method: pd.DataFrame, labels: dict) -> list[dict]:
    """A row for each decoder setting, with the columns that have `labels`."""
    shown = by_method[list(labels)].astype(float).rename(columns=labels).to_dict("index")
    return [{"B": method.samples, "Decoder": method.label, **shown[method.name]} for method in results.methods]


@table(prominence="test")
def overall_tests(results: Results) -> Table:
    """Whether the decoders differ at all. A small p says that some do, at that number of candidates, B."""
    rows = []
    for difficulty, (metric, label) in product(results.difficulties, METRICS.items()):
        for keys, games in _families(results, metric, difficulty):
            outcome = friedman(games)
            rows.append({"Difficulty": difficulty, "Metric": label, **keys, "p": outcome.shown, "W": outcome.effect})
    note = f"Cochran's Q for accuracy, and Friedman's test for the rest. W is Kendall's concordance. {_SEEDS}"
    return Table(rows, {"p": p_value, "W": ".3f"}, note)


@table(
    name=lambda label, difficulty: f"pairs_{label.replace(' ', '_')}_{difficulty}",
    over=lambda difficulties: [
        {"metric": metric, "label": label, "difficulty": difficulty}
        for metric, label in METRICS.items()
        for difficulty in difficulties
    ],
    prominence="test",
)
def pairs(results: Results, metric: str, difficulty: str) -> Table:
    """Tests of {label} between every two decoders, on {difficulty} games. The difference is the first less the second,
    and a small p says that it is no accident."""
    rows, estimate = [], change_of_share if metric == "won" else mean_of
    for keys, games in _families(results, metric, difficulty):
        complete = {name: column.to_numpy() for name, column in games.dropna().items()}
        for (a, b), outcome in (mcnemar(games) if metric == "won" else conover_paired(games)).items():
            effect = with_interval("Difference", estimate(complete[a] - complete[b]))
            rows.append({**keys, "First": a, "Second": b, "p": outcome.shown, **effect})
    test = "McNemar's exact test" if metric == "won" else f"Conover's test, or an exact one for up to {FEW} games"
    note = f"{test}, with Holm's correction at each B. The mean difference has its uncorrected 95% interval. {_SEEDS}"
    return Table(rows, {"p": p_value, "*": ".3f"}, note, if_empty=str(TOO_FEW_GROUPS.shown))


def _families(results: Results, metric: str, difficulty: str) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    for seed in results.seeds if metric == "won" else [None]:
        games = (results.by_game if seed is None else results.by_seed_and_game.loc[seed])[metric, difficulty]
        for samples, family in results.by_size.items():
            labels = {method.name: method.label for method in family}
            yield {"Seed": "all" if seed is None else seed, "B": samples}, games[list(labels)].rename(columns=labels)
