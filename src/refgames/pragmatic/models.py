"""Pretrained models, which a setting names by `owner/name`, `owner/name@revision` or a folder."""

import os
import re
from pathlib import Path

from refgames.errors import UserError
from refgames.jobs.receipts import SOURCE_FILE
from refgames.storage.files import write_json

_HUB_NAME = re.compile(r"[A-Za-z0-9][\w.-]*(/[\w.-]+)?(@[\w.-]+)?")


def is_on_hub(model: str) -> bool:
    return not Path(model).is_dir() and _HUB_NAME.fullmatch(model) is not None


def cache_name(model: str) -> str:
    return model.replace("/", "--")


def download_model(model: str, folder: Path) -> None:
    """Fetch a model's safetensors weights, configuration and tokenizer, and note which revision they are."""
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    from huggingface_hub import model_info, snapshot_download

    name, _, wanted = model.partition("@")
    try:
        revision = model_info(name, revision=wanted or None).sha
        patterns = ["*.json", "*.txt", "*.model", "model*.safetensors"]
        snapshot_download(name, revision=revision, local_dir=folder, allow_patterns=patterns, ignore_patterns="*/*")
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"{model} is not a folder, and could not be fetched from the model hub: {cause}") from error
    write_json(folder / SOURCE_FILE, {"model": name, "revision": revision})
