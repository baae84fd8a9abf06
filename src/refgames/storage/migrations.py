"""Turns the receipts and trainings of an earlier release into today's. A study's settings upgrade themselves."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from refgames.config.changes import NOT_RECORDED

# In the place of hashes of code, which earlier releases took in another way.
UNKNOWN_CODE = {"refgames": "an earlier version"}


def upgraded_record(record: Mapping[str, Any], version: int, digests: str) -> dict[str, Any]:
    """A receipt, or the recipe of a training on the shelf. It holds the digests of its inputs under that key."""
    record, call = dict(record), record.get("call", {})
    if version > 3 or "settings" not in call:
        return record
    settings = call["settings"] | call["sources"]
    if "counts" in settings:  # a user's step, which had all its inputs in one list
        earlier = iter(record[digests].get("earlier", []))
        record[digests] = {name: [*islice(earlier, count or 1)] for name, count in settings["counts"].items()}
        settings = settings["settings"] | settings["coordinates"]
    if version <= 2:  # which told trainings apart by where their code stood
        settings = {key: value for key, value in settings.items() if key not in ("maker", "own_environments")}
    conditions = {"settings": settings, "layout": NOT_RECORDED, "plug_ins": call.get("plug_ins", {})}
    return record | {"call": conditions | {"threads": call["threads"], "code": UNKNOWN_CODE}}
