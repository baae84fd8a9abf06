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
    """Whatever is left empty is found from the log.

    - `--target`, `--message`: The column, or several with commas between them, each with one attribute or symbol.
      Without it: A column such as `target` or `sender_input`, and `message` or `utterance`; or numbered ones, such as
      `message_1`, `message_2`.
    - `--correct`: The column that says whether the receiver was right. Without it: One such as `correct` or `acc`.
    - `--length`: The column that says how many of a message's symbols count. Without it: One such as `message_length`.
    - `--game`: The columns that tell games apart. Without it: All such as `game_id`, `dyad`, `session` or `seed`, and
      any that holds `train` and `test`.
    - `--round`: The columns that order a game's rounds, the outer first. Without it: One such as `round` or `trialNum`,
      after any such as `block`; or else the order of the file. In a log without a game's column, a game starts wherever
      the count starts again.
    - `--join`: That rows with the same game, round and target are one message, as the lines of a chat are. Without it:
      Such rows are refused.
    - `--symbols`: How a message splits: into `letters`; into `words`, without case or punctuation; `whole`; or at any
      other text, such as `+`. Without it: At spaces, commas, semicolons and bars.
    - `--padding`: The symbol that fills short messages, which is dropped. Without it: A negative number or a word such
      as `<pad>`, if it never stands between other symbols.
    - `--eos`: A symbol before which each message ends. With `--eos 0`, `1 0 5` and `1 0 7` are both `1`.
    - `--whole-target`: That a target is one name, as `ice skater` is. Without it: Each word of it is an attribute.
    - `--no-one-hot`: That a target's zeros and ones are its attributes. Without it: They are read as one-hot, with a
      single 1 for each attribute, if every row allows that.
    - `--where COLUMN=VALUE`: Which rounds to use. It can be repeated. Without it: All.
    - `--lags N`: The longest lag. Without it: 8.
    """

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
    """Use only the rounds with this COLUMN=VALUE."""
    lags: Annotated[int, Field(ge=1, le=100)] = 8
    """The longest lag of M, by default 8."""
