"""The studies that come with refgames. A configuration names each by its folder here."""

NAMES = ("temporal", "pragmatic", "recall", "conventions")
BY_DEFAULT = NAMES[:3]
"""The last runs only if it is asked for, since it downloads large models."""
