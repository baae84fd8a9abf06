"""Files with a format version, which are whole or not there at all."""

from typing import TYPE_CHECKING

from refgames.runtime.exports import exports

if TYPE_CHECKING:
    from refgames.storage.checkpoints import Checkpoints
    from refgames.storage.files import read_json, write_json
    from refgames.storage.frames import read_parquet, stacked, write_parquet
    from refgames.storage.tensors import read_about, read_tensors, write_tensors

__all__, __getattr__ = exports(__file__)
