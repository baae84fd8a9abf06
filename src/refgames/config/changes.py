"""How settings differ from those that were stored."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel

from refgames.config.values import fields_of, plain, plain_key

NOT_RECORDED = "not recorded by that version"
"""In the place of a stored value, it differs from none."""


class Change(NamedTuple):
    path: tuple[str, ...]
    before: Any
    after: Any

    @property
    def key(self) -> str:
        return ".".join(self.path)

    @property
    def is_short(self) -> bool:
        """Whether both values fit in a sentence."""
        return max(len(str(self.before)), len(str(self.after))) <= 60

    def __str__(self) -> str:
        return f"{self.key} was {self.before}, and is {self.after}" if self.is_short else f"{self.key} has changed"


def _default(section: BaseModel, key: str) -> Any:
    field = type(section).model_fields[key]
    default = field.get_default(call_default_factory=True, validated_data=dict(section))
    return None if field.is_required() else plain(default)


def defaults_of(now: Any) -> Any:
    """Those of the sections within it, for `with_defaults` in a process that has only JSON."""
    if isinstance(now, BaseModel):
        fields = ((key, getattr(now, key)) for key in type(now).model_fields)
        return {
            key: defaults_of(value) if isinstance(value, BaseModel) else _default(now, key) for key, value in fields
        }
    inner = {key: defaults_of(value) for key, value in now.items()} if isinstance(now, Mapping) else {}
    return {key: value for key, value in inner.items() if value}


def with_defaults(stored: Any, defaults: Any) -> Any:
    """Adds the keys that it lacks, at any depth."""
    if not (isinstance(stored, dict) and isinstance(defaults, dict)):
        return stored
    return defaults | {key: with_defaults(value, defaults.get(key)) for key, value in stored.items()}


def changes(stored: Any, now: Any, path: tuple[str, ...] = ()) -> Iterator[Change]:
    """`stored` comes from JSON. A setting that it does not know counts as unchanged while it has its default.

    >>> print(*changes({"agents": {"hidden": 8}, "seeds": [0]}, {"agents": {"hidden": 16}, "seeds": [0]}))
    agents.hidden was 8, and is 16
    """
    if stored == NOT_RECORDED:
        return
    if isinstance(now, BaseModel) and isinstance(stored, dict):
        for key, value in (fields_of(now) or {}).items():
            yield from changes(stored[key] if key in stored else _default(now, key), value, (*path, key))
        return
    now = fields_of(now) or now
    if isinstance(now, Mapping) and isinstance(stored, dict):
        unset = "not set" if "plug_ins" in path else None  # a plug-in's own default need not be None
        now = {plain_key(key): value for key, value in now.items()}
        for key in {**now, **stored}:
            yield from changes(stored.get(key, unset), now.get(key, unset), (*path, key))
    elif isinstance(now, list) and isinstance(stored, list) and len(stored) == len(now):
        if any(any(changes(*pair)) for pair in zip(stored, now, strict=True)):
            yield Change(path, stored, plain(now))
    elif stored != (after := plain(now)):
        yield Change(path, stored, after)
