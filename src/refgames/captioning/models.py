"""Pretrained models, which a setting names by `owner/name`, `owner/name@revision` or a folder."""

import json
import os
import re
from pathlib import Path
from typing import Any

from refgames.runtime.errors import UserError
from refgames.storage.digests import SOURCE_FILE
from refgames.storage.files import write_json

_HUB_NAME = re.compile(r"[A-Za-z0-9][\w.-]*(/[\w.-]+)?(@[\w./-]+)?")
_WRITERS = ("ForConditionalGeneration", "ForCausalLM", "VisionEncoderDecoderModel")
# What the presets' models mean without `@revision`. They are not in the settings, which stored results hold by value.
REVISIONS = {
    "FacebookAI/roberta-base": "e2da8e2f811d1448a5b465c236feacd80ffbac7b",
    "HuggingFaceTB/SmolVLM-256M-Instruct": "d039ab0d4b9311b617e8ffec1d06c8464364aeb3",
    "distilbert/distilgpt2": "2290a62682d06624634c1f46a6ad5be0f47f38aa",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "google/siglip2-base-patch16-224": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "openai-community/gpt2": "607a30d783dfa663caf39e06633721c8d4cfcd7e",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "sentence-transformers/all-mpnet-base-v2": "e8c3b32edf5434bc2275fc9bab85f82640a19130",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
}


def is_on_hub(model: str) -> bool:
    return not Path(model).is_dir() and _HUB_NAME.fullmatch(model) is not None


def cache_name(model: str) -> str:
    return model.replace("/", "--")


def model_folder(model: str, cache: Path) -> Path:
    return cache / "models" / cache_name(model) if is_on_hub(model) else Path(model)


def cached_model(model: str, cache: Path) -> Path:
    """Its folder, for use without the workflow. It is downloaded if the cache lacks it."""
    if not (folder := model_folder(model, cache)).is_dir() and is_on_hub(model):
        download_model(model, folder)
    return folder


def _configured(folder: Path) -> tuple[dict[str, Any], str]:
    """A model's configuration, and the name of its kind."""
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError):
        raise UserError(f"{folder} has no readable config.json: name the folder that the model was saved in") from None
    return config, (config.get("architectures") or [config.get("architecture") or config.get("model_type") or ""])[0]


def is_dual_encoder(folder: Path) -> bool:
    config, name = _configured(folder)
    return not name.endswith(_WRITERS) and "vision_config" in config and "text_config" in config


def check_kind(folder: Path, use: str) -> None:
    """Refuse a model whose configuration shows that it is no `encoder`, `speaker`, `listener` or `judge`."""
    config, name = _configured(folder)
    if use == "encoder":
        fits = "pretrained_cfg" in config and name.startswith(("resne", "wide_resne"))
        wanted = "ResNet in timm's format: use one such as timm/resnet50.a1_in1k"
    elif use == "speaker":
        writes = name.endswith(_WRITERS) or not config.get("architectures")
        fits = writes and ("vision_config" in config or "encoder" in config)
        wanted = "image-to-text model: use one such as HuggingFaceTB/SmolVLM-256M-Instruct"
    else:
        fits = is_dual_encoder(folder)
        wanted = "dual encoder: use one such as google/siglip-base-patch16-224"
    if not fits:
        raise UserError(f"{folder} holds {name or 'a model of no known kind'}, which is no {wanted}")
    require_weights(folder)


def require_weights(folder: Path) -> None:
    """A download cannot ask this, since a model that is only a tokenizer needs none."""
    if (folder / SOURCE_FILE).is_file() and not any(folder.glob("*.safetensors")):
        mend = "name a revision that has them, such as `owner/name@refs/pr/1`, or a folder that you saved the model in"
        raise UserError(f"{folder} was fetched without weights, since only safetensors are fetched: {mend}")


def download_model(model: str, folder: Path) -> None:
    """Fetch a model's safetensors weights, configuration and tokenizer, and note which revision they are."""
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    from huggingface_hub import model_info, snapshot_download

    name, _, wanted = model.partition("@")
    # Other configurations take a folder in the cache for a whole model, so it gets its name last.
    partial = folder.with_name(f".{folder.name}.partial")
    try:
        revision = model_info(name, revision=wanted or REVISIONS.get(name)).sha
        patterns = ["*.json", "*.jinja", "*.txt", "*.model", "model*.safetensors"]
        snapshot_download(name, revision=revision, local_dir=partial, allow_patterns=patterns, ignore_patterns="*/*")
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"{model} is not a folder, and could not be fetched from the model hub: {cause}") from error
    write_json(partial / SOURCE_FILE, {"model": name, "revision": revision})
    partial.replace(folder)
