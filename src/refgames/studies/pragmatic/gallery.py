"""The page of image games, with the decoders side by side.

It shows the first `people.games` games, up to 300 pictures, with the agents of the first seed. Each decoder has its
fewest candidates, in its most diverse setting.
"""

from refgames import Results, page
from refgames.report.page import render

from .people import embedded

_MOST_PICTURES, _MOST_CANDIDATES = 300, 20_000


@page(needs="pictures aggregates/candidates.parquet")
def games(results: Results) -> str:
    """See the games side by side. Each shows every decoder's candidates, and what was picked."""
    every = results.samples["shown"]
    per_game = len(results.candidates) * len(results.seatings) / len(every)
    count = max(1, int(min(_MOST_PICTURES / len(every[0]["pictures"]), _MOST_CANDIDATES / per_game)))
    content = {
        "games": every[:count],
        "views": [_view(seating, count) for seating in results.seatings if seating.judge == results.judge],
        "labels": {method.name: method.label for method in results.methods},
        "pictures": embedded(results, [game["pictures"] for game in every[:count]]),
    }
    return render(__file__, content=content, stamp=results.stamp(), settings=results.settings)


def _view(seating: Results, games: int) -> dict:
    """The candidates of one speaker and listener in the first so many games, each with every judge's pick."""
    picks = seating.picks.sort_index(axis=1)
    candidates = seating.candidates.assign(picks=picks.to_numpy().tolist()).query(f"game < {games}").round(2)
    columns = ["game", "method", "text", "chosen", "picks", "speaker", "listener", "score"]
    return {
        "players": ", ".join(f"{role.lower()} {name}" for role, name in seating.players.items() if role != "Judge"),
        "judges": list(picks),
        "rows": candidates[columns].to_numpy().tolist(),
    }
