"""A page on which a reader steps through some games."""

import base64
import io
from typing import Any

from refgames.captioning.repeated.loop import Recording

_GAMES, _SIDE = 3, 200


def as_address(picture: Any, side: int | None = None) -> str:
    image, file = picture.open(), io.BytesIO()
    if side:
        image.thumbnail((side, side))
    image.save(file, "JPEG", quality=90)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def sample_of(recording: Recording, played: dict[str, Any]) -> dict[str, Any]:
    """Takes the first games and their pictures, for `replay`. `played` has what `play` returned, by any labels."""
    columns = ["game", "repetition", "target", "message", "choice"]
    first = {label: rows.loc[rows["game"] < _GAMES, columns].fillna("") for label, rows in played.items()}
    names = [sorted({name for trial in game for name in trial.pictures}) for game in recording.games[:_GAMES]]
    return {
        "games": names,
        "pictures": {name: as_address(recording.pictures[name], _SIDE) for game in names for name in game},
        "trials": {label: rows.to_dict("records") for label, rows in first.items()},
    }


def replay(samples: dict[str, Any]) -> str:
    """The page that steps through repeated games. It takes a `sample_of` each set of games, by the set's name."""
    from refgames.report.page import render

    return render(__file__, samples=samples)
