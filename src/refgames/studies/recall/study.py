"""The recall study: what its page says, and where its parts are."""

from refgames import Study

from .settings import Recall

study = Study(
    "recall",
    Recall,
    question="What does it take to invent a real word for the past?",
    game=(
        "A sender names an object with a few symbols, and a receiver must pick it from a row. Half of the targets "
        "came up in the last few rounds. Unlike in the temporal study, the receiver is shown each target afterwards, "
        "and every symbol has a cost, so a short word for “as three rounds ago” would pay."
    ),
    source="This study is our own, and reproduces no paper.",
    terms={
        "Memory": "None; recurrent, which blends the past into one state; episodic, which keeps each recent target "
        "and can look it up; or attention, which keeps them too, but must learn how to look one up.",
        "Lures": "Wrong objects that were themselves recent targets. Without them, the familiar object is the answer.",
        "Lag word": "A message that is used often, for several objects, and nearly always when the target is that of "
        "one fixed number of rounds ago.",
        "Cost": "What each symbol adds to the loss in training. The symbol that ends a message counts.",
        "Other history, scrambled": "Controls that give the receiver another round’s past, or its own in a wrong "
        "order. A real lag word must then fail.",
        "Deaf": "A control that gives the receiver another round’s message. It must then fail too.",
        "Unseen": "A control with objects that never came up in training. A real lag word must still work.",
    },
    modules=[".stages", ".measures", ".results", ".tables", ".figures", ".claims"],
    rules="{step}_{study}",
    rehearsed=False,
    revised={
        3: "recall_controls accuracy_tests length_tests lag_word_share_tests *sweep* figures/words R?",
        4: "figures/words figures/economy",
    },
)
