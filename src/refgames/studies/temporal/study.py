"""The temporal study: what its page says, and where its parts are."""

from refgames import Study, Timings

from .settings import Temporal

study = Study(
    "temporal",
    Temporal,
    question="Do agents invent a word for “the same as before”?",
    game=(
        "In each round a sender sees an object, the target, and says a few symbols. A receiver must then pick the "
        "target from a row of objects. Both are neural networks that start with no language, and learn one by "
        "playing. Some targets come up again, so a word for “the same as two rounds ago” could serve."
    ),
    source=(
        "Lipinski, Sobey, Cerutti and Norman (2023). It’s About Time: Temporal References in Emergent Communication. "
        "arXiv:2310.06555, whose table and figure numbers we keep."
    ),
    link="https://arxiv.org/abs/2310.06555",
    terms={
        "Run": "One pair of agents, trained with one random seed. An epoch is one pass over its training rounds.",
        "Lag": "How many rounds ago a repeated target was the target.",
        "M": "The percentage of a message’s uses that fall on a repeat at one lag. If 9 of its 10 uses do, M is 90%.",
        "The paper’s criterion": "A run has a temporal reference if any one message has M = 100%.",
        "Controls": "Our checks that such a message is a real word: it is used often and for several objects, it keeps "
        "its meaning in later rounds, and the receiver needs the true past to understand it.",
        "RG, TRG": "The referential game, whose targets are random, and the temporal referential game, in which a "
        "target repeats with the repetition chance.",
        "Hard, walk": "In a Hard game each wrong object differs from the target in one attribute. A walk is the easier "
        "form of it that made the published numbers.",
        "Always Same, Never Same": "Games in which a target stays for ten rounds, or never comes twice.",
        "Base, Temporal, TemporalR, Attention": "The architectures. Base has no memory of earlier rounds, and the "
        "others each have a different one.",
        "Temporal loss": "Training that also asks the receiver how long ago it saw the target. The regular loss asks "
        "only for the right pick.",
        "topsim": "Topographic similarity: the correlation between how much two objects differ and how much their "
        "messages do.",
        "posdis, bosdis": "How far each position in a message, or each symbol, stands for one attribute, from 0 to 1.",
    },
    modules=[".steps", ".results", ".tables", ".tests", ".figures", ".claims", ".opened"],
    rules="{step}",
    work="work",
    rehearsed=False,
    timings=Timings(tables=["table_4"]),
    revised={
        2: "table_3 controls T10",
        3: "table_[89] table_?? within_* between_* *snapshots *sweep* *controls T[!36] T??",
        4: "table_3 *controls *snapshots T[!236] T??",
    },
)
