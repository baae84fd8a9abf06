"""Settings: their types, and how they are swept and compared."""

from typing import TYPE_CHECKING

from refgames.runtime.exports import exports

if TYPE_CHECKING:
    from refgames.config.plugins import expect_shape, is_plug_in, load_plug_in, short_name
    from refgames.config.sections import (
        Axis,
        Conflict,
        Count,
        NonNegative,
        OneOf,
        PlugIns,
        Positive,
        Seed,
        Share,
        WithPlugIns,
        check_short_names,
    )

__all__, __getattr__ = exports(__file__)
