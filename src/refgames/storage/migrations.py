"""All that turns what an earlier release stored into what today's code reads."""

from collections.abc import Mapping
from typing import Any

from refgames.config.changes import NOT_RECORDED

# In the place of hashes of code, which earlier releases took in another way.
UNKNOWN_CODE = {"refgames": "an earlier version"}
# Up to format version 2, a file that was dropped into the package went by its bare name. Now it is a plug-in.
_DROPPED_IN = "own:{}"
_BUILT_IN = {
    *("base", "temporal", "temporal_r", "attention"),
    *("multinomial", "beam", "diverse_beam", "hamming_beam", "nucleus", "stochastic_beam"),
}
# By a format version, patterns for the tables, claims and figures that all versions before it drew by another rule.
_REVISED = {
    "temporal": {
        2: "table_3 controls T10",
        3: "table_[89] table_?? within_* between_* *snapshots *sweep* *controls T[!36] T??",
        4: "table_3 *controls *snapshots T[!236] T??",
    },
    "pragmatic": {
        2: "table_5_[456] performance_*",
        3: "performance_* overall_tests pairs_* gains pragmatics claims_by_seats sweep* figures/sweep P[!1] P1?",
        4: "claims_by_seats P*",
    },
    "recall": {3: "recall_controls accuracy_tests length_tests lag_word_share_tests *sweep* figures/words R?"},
}


def revised_between(study: str, older: int, newer: int) -> list[str]:
    return " ".join(own for version, own in _REVISED.get(study, {}).items() if older < version <= newer).split()


def upgraded_call(call: Mapping[str, Any], version: int) -> dict[str, Any]:
    """Of a receipt, or of a training on the shelf. Version 2 told trainings apart by where their code stood."""
    if version > 3 or "settings" not in call:
        return dict(call)
    if version == 3:
        layout = {"layout": NOT_RECORDED} if "counts" in call["settings"] else {}  # of a user's step
        return {**call, "sources": call["sources"] | layout, "code": UNKNOWN_CODE}
    settings = {key: value for key, value in call["settings"].items() if key not in ("maker", "own_environments")}
    return {key: call[key] for key in ("sources", "threads")} | {
        "settings": settings,
        "plug_ins": {},
        "code": UNKNOWN_CODE,
    }


def upgraded_settings(study: str, settings: Mapping[str, Any], version: int) -> dict[str, Any]:
    """Of a study, as they are saved with its aggregates."""

    def renamed(name: str) -> str:
        return name if version > 2 or name in _BUILT_IN or ":" in name else _DROPPED_IN.format(name)

    found = dict(settings)
    if version <= 2 and "architectures" in found:
        found["architectures"] = [*map(renamed, found["architectures"])]
    if version <= 3 and study == "temporal":  # the presets then had the other Attention
        found["agents"] = {"attention": "causal", **found["agents"]}
    if version <= 2 and "decoders" in found:
        found["decoders"] = [each | {"decoder": renamed(each["decoder"])} for each in found["decoders"]]
    return found
