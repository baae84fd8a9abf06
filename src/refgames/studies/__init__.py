"""The studies that come with refgames. A configuration names each by its folder here."""

NAMES = ("temporal", "pragmatic", "recall")
