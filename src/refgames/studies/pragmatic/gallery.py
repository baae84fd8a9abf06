"""The page of image games, with the decoders side by side."""

from refgames import Results, page
from refgames.report.page import render

from .people import as_addresses

_MOST_PICTURES, _MOST_CANDIDATES = 300, 20_000


@page(needs="pictures aggregates/candidates.parquet")
def games(results: Results) -> str:
    """See the games side by side. Each shows every decoder's candidates, and what was picked."""
    every, views = results.samples["shown"], []
    labels, seatings = {method.name: method.label for method in results.methods}, results.seatings
    each_game = len(results.candidates) * len(seatings) / len(every)
    shown = every[: max(1, int(min(_MOST_PICTURES / len(every[0]["pictures"]), _MOST_CANDIDATES / each_game)))]
    for seating in (other for other in seatings if other.judge == results.judge):
        said, judges = seating.candidates.query(f"game < {len(shown)}"), seating.judges
        picks = {label: rows.query(f"game < {len(shown)}")["choice"].tolist() for label, rows in judges.items()}
        rows = (
            said[["game", "method", "text", "speaker", "listener", "score", "chosen"]].round(2).to_dict("split")["data"]
        )
        players = ", ".join(f"{role.lower()} {name}" for role, name in seating.players.items() if role != "Judge")
        views.append({"players": players, "rows": rows, "picks": picks})
    names = list(dict.fromkeys(picture for game in shown for picture in game["pictures"]))
    pictures = dict(zip(names, as_addresses(results.folder / "pictures", names), strict=True))
    content = {"games": shown, "views": views, "labels": labels, "pictures": pictures}
    return render(__file__, content=content, stamp=results.stamp(), settings=results.settings)
