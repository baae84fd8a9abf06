"""A study's folder of results, as far as both studies are alike."""

from pathlib import Path
from typing import Any

from refgames.storage.files import read_json, write_json


def save_settings(name: str, preset: str, settings: dict[str, Any], file: Path) -> None:
    write_json(file, {"name": name, "preset": preset, "settings": settings})


class StudyResults:
    """Reads aggregates alone, so nothing that is drawn from it can need a model or a corpus."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.aggregates = folder, folder / "aggregates"
        self.saved = read_json(self.aggregates / "settings.json")

    @property
    def origin(self) -> str:
        name, preset = self.saved["name"], self.saved["preset"]
        return f"Preset {preset}" if name == preset else f"Configuration {name}, on preset {preset}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
