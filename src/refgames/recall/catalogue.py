"""Every table and figure of the recall study."""

from functools import partial

from refgames.recall.settings import Recall
from refgames.report.exhibit import Exhibit, sweep_exhibits
from refgames.sweeps import Sweep

_TABLES, _FIGURES = "refgames.recall.tables", "refgames.recall.figures"
_TESTED = {"accuracy": "accuracy", "length": "symbols a round", "lag_word_share": "the share of lag words"}


def catalogue(sweep: Sweep[Recall]) -> list[Exhibit]:
    table, figure = partial(Exhibit, "recall", "table"), partial(Exhibit, "recall", "figure")
    headline, test = partial(table, prominence="headline"), partial(table, prominence="test")
    return [
        *sweep_exhibits("recall", sweep),
        headline("lexicon", "The words that one pair invented for the past.", f"{_TABLES}:lexicon"),
        headline("dialogue", "A stretch of that pair's dialogue.", f"{_TABLES}:dialogue"),
        headline("cells", "Mean accuracy, length and words, in each cell.", f"{_TABLES}:cells"),
        table("recall_controls", "Mean accuracy on repeats under each control, in percent.", f"{_TABLES}:controls"),
        test("word_tests", "Fisher's exact tests of how many runs pass every control.", f"{_TABLES}:word_tests"),
        *(
            test(
                f"{column}_tests", f"Tests of {what}, between memories.", f"{_TABLES}:memory_tests", {"column": column}
            )
            for column, what in _TESTED.items()
        ),
        figure("words", "The share of runs whose lag words pass every control.", f"{_FIGURES}:words"),
        figure(
            "recall_controls", "Accuracy on repeats under each control. The dots mark chance.", f"{_FIGURES}:controls"
        ),
        figure(
            "economy",
            "Each run's accuracy against its symbols. The lines mark the entropy of a target, in symbols.",
            f"{_FIGURES}:economy",
        ),
        figure(
            "learning", "Median accuracy in training, on new objects (dashed) and on repeats.", f"{_FIGURES}:learning"
        ),
    ]
