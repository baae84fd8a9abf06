from pathlib import Path

from refgames.report.page import Address, PageSection, render
from refgames.storage.files import read_json


def sample_games(folder: Path, address: Address) -> PageSection:
    """Results may be passed on without their photographs. Then those of a further run stand in, if there are any."""
    corpus, pictured = read_json(folder / "aggregates/corpus.json"), folder.parent.glob(f"*/{folder.name}/pictures")
    shown = folder if (folder / "pictures").is_dir() else next((pictures.parent for pictures in sorted(pictured)), None)
    games = read_json(shown / "aggregates/samples.json")["games"] if shown else []
    place = shown and shown.relative_to(folder.parent).as_posix()
    body = render(__file__, games=games, corpus=corpus, address=address, place=place, is_own=shown == folder)
    return PageSection("games", "Sample games" if games else "Corpus", body)
