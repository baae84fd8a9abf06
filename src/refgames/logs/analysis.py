"""The language metrics and the controls on one log, as numbers, as text and as a figure."""

import math
import sys
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from refgames.logs.options import LogOptions
from refgames.logs.rounds import PADDING, Rounds, read_log
from refgames.metrics.compositionality import bosdis, posdis, topsim
from refgames.metrics.parts import weigh_parts
from refgames.metrics.repetition import MIN_OBJECTS, MIN_USES, Talk
from refgames.metrics.rows import first_of_each
from refgames.metrics.transcripts import MOST_CHARACTERS, Transcript
from refgames.report.explorer import explorer
from refgames.report.table import Table, p_value
from refgames.runtime.errors import harmless
from refgames.storage.files import FORMAT_VERSION, write_text

_TOP_MESSAGES = 10
_MOST_REPETITIONS = 12


def analyse(log: Any, page: str | PathLike[str] | None = None, **options: Any) -> dict[str, Any]:
    """Measures the language of a message log.

    What `refgames analyse --json` prints, for a path, a DataFrame or a dict of arrays. What is undefined is None.

    It first shows how the log was read. `page` is a file to write the explorer to.

    A target or a message may be a list, also as Python, NumPy or torch print one. Items are numbers or words, and `3`
    is `3.0`. Write `['dark red', 'big']` for items that hold spaces, and `[]` for a message without symbols. A target
    with a gap, such as `n/a`, is refused. Where messages differ in length, posdis takes "no symbol" as one more value
    of a position. Attributes that are measurements, such as 0.414, get no posdis or bosdis.

    `--json` prints `rounds`, `games`, `attributes`, `messages`, `symbols`, `mean_length`, `accuracy`, `topsim`,
    `topsim_distinct`, `posdis` and `bosdis`; by lag, `max_m`, `mean_m`, `messages_at_100` and `controls`; `any_part`;
    `temporal_messages`; `by_repetition`; and `notes`. What is undefined is `null`.
    """
    chosen = LogOptions.given(options)
    rounds = read_log(log, chosen)
    print(harmless("\n".join(rounds.reading)), file=sys.stderr, flush=True)
    if page:
        outcomes = {} if rounds.correct is None else {"as played": rounds.correct}
        spelling: Any = {"value": rounds.values.__getitem__, "symbol": rounds.symbols.__getitem__}
        told = Transcript(rounds.targets, rounds.messages, chosen.lags, outcomes, games=rounds.games, **spelling)
        write_text(Path(page), explorer(pd.DataFrame({"transcript": [told.as_json(MOST_CHARACTERS)]})))
    return _measured(rounds, chosen.lags)


def _measured(rounds: Rounds, lags: int) -> dict[str, Any]:
    targets, messages, correct = rounds.targets, rounds.messages, rounds.correct
    talk = Talk(targets, messages, rounds.games)
    m, controls = {}, {}
    for lag in range(1, lags + 1):
        m[str(lag)] = talk.m(lag)
        controls[str(lag)] = talk.weigh_evidence(lag)._asdict()
    in_parts = weigh_parts(talk, lags, padding=PADDING)
    scores = dict.fromkeys(("topsim", "topsim_distinct"), topsim(targets, messages, padding=PADDING))
    if len(distinct := first_of_each(targets, messages)) < len(targets):
        scores["topsim_distinct"] = topsim(targets[distinct], messages[distinct], padding=PADDING)
    scores["posdis"] = posdis(targets, messages) if rounds.is_discrete else math.nan
    scores["bosdis"] = bosdis(targets, messages, padding=PADDING) if rounds.is_discrete else math.nan

    def described(word: int, lag: int) -> dict[str, Any]:
        uses = talk.words == word
        return {
            "message": [rounds.symbols[code] for code in messages[uses.argmax()] if code != PADDING],
            "lag": lag,
            "uses": int(talk.uses[word]),
            "objects": int(talk.meanings[word]),
            "correctness": None if correct is None else float(correct[uses].mean()),
        }

    return {
        "format_version": FORMAT_VERSION,
        "rounds": len(targets),
        "games": int(rounds.games.max() + 1),
        "attributes": targets.shape[1],
        "messages": len(talk.uses),
        "symbols": len(rounds.symbols),
        "mean_length": float((messages != PADDING).sum(1).mean()),
        "accuracy": None if correct is None else float(correct.mean()),
        **{name: None if math.isnan(score) else round(score, 12) for name, score in scores.items()},
        "max_m": {lag: float(scores.max()) for lag, scores in m.items()},
        "mean_m": {lag: round(float(scores.mean()), 12) for lag, scores in m.items()},
        "messages_at_100": {lag: control.pop("messages") for lag, control in controls.items()},
        "controls": controls,
        "any_part": {key: getattr(in_parts, key) for key in ("parts", "uses", "repeats", "held_out_p")},
        "temporal_messages": [described(*found) for found in talk.most_used_temporal(lags, _TOP_MESSAGES)],
        "by_repetition": _by_repetition(rounds, talk),
        "notes": rounds.notes,
    }


def _by_repetition(rounds: Rounds, talk: Talk) -> list[dict[str, Any]]:
    """Scores for the rounds in which a target comes up in its game for the first time, the second, and so on."""
    table = pd.DataFrame({"length": (rounds.messages != PADDING).sum(1), "correct": rounds.correct})
    groups = table.groupby(table.groupby([rounds.games, talk.objects]).cumcount() + 1)
    return [
        {
            "repetition": repetition,
            "rounds": len(members),
            "mean_length": float(members["length"].mean()),
            "accuracy": None if rounds.correct is None else float(members["correct"].mean()),
        }
        for repetition, members in islice(groups, _MOST_REPETITIONS)
    ]


def as_text(found: dict[str, Any]) -> str:
    sizes = (
        "{rounds:,} rounds; targets of {attributes} attributes; {messages:,} different messages of {mean_length:.3g} "
        "symbols on average, from {symbols:,}."
    ).format(**found)
    labels = {"topsim": "topsim, all rounds", "topsim_distinct": "topsim, repeats left out"}
    shown = ("accuracy", *labels, "posdis", "bosdis")
    scores = {labels.get(name, name): found[name] for name in shown}
    lags = [
        {
            "Lag": int(lag),
            "Largest M": found["max_m"][lag],
            "Mean M": found["mean_m"][lag],
            "At 100%": found["messages_at_100"][lag],
            "Used once": control["used_once"],
            "Supported": control["supported"],
            "Held out": f"{control['held_out_repeats']} of {control['held_out_uses']}",
            "Base rate, %": 100 * control["base_rate"],
            "p": control["held_out_p"],
        }
        for lag, control in found["controls"].items()
    ]
    key = (
        f"Supported: messages at 100% with at least {MIN_USES} uses, for at least {MIN_OBJECTS} objects.\n"
        "Held out: the repeats among the second half's uses of the first half's 100% messages. p tests them against\n"
        "the base rate, and is not corrected for the number of lags.\n"
        "Parts of messages that fall on repeats in the first half: {parts:,}. In the second half, {repeats:,} of the "
        "{uses:,} rounds\nwith such a part are repeats (p = {held_out_p:.2g}, within each object)."
    ).format(**found["any_part"])
    top = [entry | {"message": " ".join(entry["message"]) or "(empty)"} for entry in found["temporal_messages"]]
    parts = [
        "\n".join([sizes, *found["notes"]]),
        _text(Table([scores], {"*": ".4f"})),
        _text(Table(lags, {"*": ".1f", "p": p_value})),
        key,
        _listing("The most used messages at 100%", top),
        _listing("By how often the target has come up in its game", found["by_repetition"]),
    ]
    return harmless("\n\n".join(parts))


def _text(table: Table) -> str:
    return table.printed("", "", "").as_text()


def _listing(title: str, entries: list[dict[str, Any]]) -> str:
    """A table whose headings are the entries' keys."""
    rows = [{key.replace("_", " ").capitalize(): entry[key] for key in entry} for entry in entries]
    return f"{title}:\n" + _text(Table(rows, {"*": ".2f"}, if_empty="There is none."))


def plot(found: dict[str, Any], stamp: str, file: Path) -> None:
    from matplotlib.figure import Figure  # a second that most analyses can do without
    from matplotlib.ticker import MaxNLocator

    from refgames.report.style import GREY, colour, save, styled, width

    lags, controls = list(map(int, found["controls"])), found["controls"].values()
    perfect = np.array([*found["messages_at_100"].values()])
    reused = perfect - [control["used_once"] for control in controls]
    supported = [control["supported"] for control in controls]
    with styled():
        figure = Figure((width(), 2.8))
        by_m, by_count = figure.subplots(1, 2, sharex=True)
        by_m.plot(lags, list(found["max_m"].values()), "o-", color=colour(0), label="Largest")
        by_m.plot(lags, list(found["mean_m"].values()), "o-", color=colour(1), label="Mean")
        by_count.bar(lags, perfect, color=colour(4), label="All")
        by_count.bar(lags, reused, color=colour(0), label="Used more than once")
        by_count.bar(lags, supported, color=colour(1), label="Supported")
        by_m.set(ylabel="M over messages, %", ylim=(-4, 104))
        by_count.set(ylabel="Messages whose M is 100%", ylim=(0, 1.05 * max(1, *perfect)))
        by_count.yaxis.set_major_locator(MaxNLocator(integer=True))
        for axes in (by_m, by_count):
            axes.set_xlabel("Lag")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, columnspacing=1, handlelength=1.2)
        figure.supxlabel(stamp, fontsize="small", color=GREY)
        save(figure, [file])
