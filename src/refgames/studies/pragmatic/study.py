"""The pragmatic study: what its page says, and where its parts are."""

from refgames import Study, Timings

from . import sources
from .settings import Pragmatic

study = Study(
    "pragmatic",
    Pragmatic,
    question="How should a speaker draft captions, if a listener is to find the picture?",
    game=(
        "A speaker describes one picture, the target, so that it can be told from a few others, the distractors. "
        "“A dog” is useless if all of them show a dog. So the speaker drafts several captions, and says the one that "
        "a listener would best understand. The thesis asks whether more varied drafts win more games."
    ),
    source=(
        "Werkhoven (2024). Sampling Diverse Candidates in Pragmatic Reasoning. Bachelor thesis, University of "
        "Amsterdam."
    ),
    terms={
        "Candidates, B": "The captions that the speaker drafts, and how many there are.",
        "Decoder": "The way to draft them. Multinomial and nucleus draw each word at random. Beam searches for the "
        "likeliest captions, and stochastic beam draws without repeats.",
        "Diverse beam, G, γ": "The thesis’s search, which splits the candidates into G groups and pushes those apart. "
        "A smaller γ pushes harder. Hamming beam is an older search with the same aim.",
        "Re-ranking, λ": "Choosing the candidate to say. Its likelihood has the weight λ, and a listener’s chance to "
        "find the target has the rest.",
        "RSA": "Rational speech acts: the speaker heeds an imagined listener at every word, and not only at the end.",
        "Judge": "A second listener, which had no say in the choice. A game is won if the judge picks the target, and "
        "accuracy is the share of games won.",
        "Easy, hard, nearest": "The distractors are any pictures, some of those like the target, or the very closest.",
        "Cell": "One decoder setting at one difficulty. All cells play the same targets.",
        "Distinct bigrams": "A measure of variety: the different pairs of neighbouring words among the candidates, "
        "divided by their words. Unigrams are single words, and trigrams runs of three.",
        "Entropy": "How unsure the speaker is of its next word, in a unit called the nat.",
        "Perplexity": "How surprised a language model is by a caption. Lower is more fluent.",
    },
    modules=[
        ".steps",
        ".results",
        ".seats",
        ".by_people",
        ".tables",
        ".figures",
        ".gallery",
        ".people",
        ".claims",
        ".opened",
    ],
    rules="{step}",
    work="work",
    rehearsed=False,
    warnings=sources.warnings,
    revised={
        2: "table_5_[456] performance_*",
        3: "performance_* overall_tests pairs_* gains pragmatics claims_by_seats sweep* figures/sweep P[!1] P1?",
        4: "claims_by_seats P*",
    },
    timings=Timings(columns=["Runtime, s"], claims=["P9"], figures=["accuracy_by_size", "pragmatics"]),
    page_section="refgames.studies.pragmatic.page_section:sample_games",
    provenance={"corpus": "aggregates/corpus.json"},
)
