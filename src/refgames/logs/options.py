"""What a user can say of a log. Light, since the command line makes its flags from this."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from refgames.config.sections import Section, Text

# topsim takes time in the square of the rounds, and minutes at the limit.
MAX_ROUNDS = 200_000
NONE = "none"

Names = Annotated[list[Text], BeforeValidator(lambda given: given.split(",") if isinstance(given, str) else given)]


def _as_pairs(given: Any) -> Any:
    if not isinstance(given, list):
        return given
    if not all("=" in str(pair) for pair in given):
        raise ValueError("takes COLUMN=VALUE, such as seed=0")
    return dict(pair.split("=", 1) for pair in given)


class LogOptions(Section):
    """Whatever is left empty is found from the log."""

    target: Names = []
    """The column of the target, or several with an attribute each."""
    message: Names = []
    """The column of the message, or several with a symbol each."""
    correct: Names = []
    """The column that says whether the receiver was right, or `none`."""
    length: Names = []
    """The column that says how many of a message's symbols count, or `none`."""
    round: Names = []
    """The columns that order the rounds of a game, or `none`."""
    game: Names = []
    """The columns that tell games apart, or `none`."""
    join: bool = False
    """Whether to join the messages of rows that have the same game, round and target."""
    symbols: Text = ""
    """How a message splits: into `letters`, into `words` without case or punctuation, `whole`, or at this text."""
    padding: Text = ""
    """The symbol that fills short messages, or `none`."""
    eos: Text = ""
    """End each message before this symbol."""
    whole_target: bool = False
    """Whether each cell of the target is one value, as "ice skater" is, and not a list of attributes."""
    one_hot: bool = True
    """Whether to read a target of zeros and ones as one-hot, where it can be."""
    where: Annotated[dict[str, Text], BeforeValidator(_as_pairs)] = {}
    """COLUMN=VALUE: use only these rounds."""
    lags: Annotated[int, Field(ge=1, le=100)] = 8
    """The longest lag of M, by default 8."""
