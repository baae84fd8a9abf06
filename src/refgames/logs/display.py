"""An analysis as text for a terminal, and as a picture."""

from pathlib import Path
from typing import Any

from refgames.metrics.controls import MIN_OBJECTS, MIN_USES
from refgames.report.table import Table, p_value


def as_text(found: dict[str, Any]) -> str:
    sizes = (
        "{rounds:,} rounds; targets of {attributes} attributes; {messages:,} different messages of {mean_length:.3g} "
        "symbols on average, from {symbols:,}."
    ).format(**found)
    scores = Table([{name: found[name] for name in ("accuracy", "topsim", "posdis", "bosdis")}], {"*": ".4f"})
    lags = [
        {
            "Lag": int(lag),
            "Largest M": found["max_m"][lag],
            "Mean M": found["mean_m"][lag],
            "At 100%": found["messages_at_100"][lag],
            "Used once": own["used_once"],
            "Supported": own["supported"],
            "Held out": f"{own['held_out_repeats']} of {own['held_out_uses']}",
            "Base rate, %": 100 * own["base_rate"],
            "p": own["held_out_p"],
        }
        for lag, own in found["controls"].items()
    ]
    key = (
        f"Supported: messages at 100% with at least {MIN_USES} uses, for at least {MIN_OBJECTS} objects.\n"
        "Held out: the repeats among the second half's uses of the first half's 100% messages. p tests them against\n"
        "the base rate, and is not corrected for the number of lags."
    )
    top = [
        {key.title(): " ".join(value) or "(empty)" if key == "message" else value for key, value in each.items()}
        for each in found["temporal_messages"]
    ]
    tables = [scores, Table(lags, {"*": ".1f", "p": p_value}), Table(top, {"*": ".2f"}, if_empty="There is none.")]
    first, second, third = (table.printed("", "", "").as_text() for table in tables)
    parts = ["\n".join([sizes, *found["notes"]]), first, second, key, f"The most used messages at 100%:\n{third}"]
    # A log's words must not steer the terminal.
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in "\n\n".join(parts))


def plot(found: dict[str, Any], stamp: str, file: Path) -> None:
    from matplotlib.figure import Figure  # a second that most analyses can do without
    from matplotlib.ticker import MaxNLocator

    from refgames.report.figure_files import save
    from refgames.report.style import GREY, colour, styled, width

    lags, controls = list(map(int, found["controls"])), found["controls"].values()
    counts = {
        "All": list(found["messages_at_100"].values()),
        "Used more than once": [
            count - own["used_once"] for count, own in zip(found["messages_at_100"].values(), controls, strict=True)
        ],
        "Supported": [own["supported"] for own in controls],
    }
    with styled():
        figure = Figure((width(), 2.8))
        by_m, by_count = figure.subplots(1, 2, sharex=True)
        for hue, (key, label) in enumerate({"max_m": "Largest", "mean_m": "Mean"}.items()):
            by_m.plot(lags, list(found[key].values()), "o-", color=colour(hue), label=label)
        for hue, (label, heights) in zip((4, 0, 1), counts.items(), strict=True):
            by_count.bar(lags, heights, color=colour(hue), label=label)
        by_m.set(ylabel="M over messages, %", ylim=(-4, 104))
        by_count.set(ylabel="Messages whose M is 100%", ylim=(0, 1.05 * max(1, *counts["All"])))
        by_count.yaxis.set_major_locator(MaxNLocator(integer=True))
        for axes in (by_m, by_count):
            axes.set_xlabel("Lag")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, columnspacing=1, handlelength=1.2)
        figure.supxlabel(stamp, fontsize="small", color=GREY)
        save(figure, [file])
