"""Which files of a folder describe its corpus. Light, since the workflow asks while it plans."""

from pathlib import Path

from refgames.errors import UserError

COCO_SPLITS = {"train": "train2017", "dev": "val2017"}
COCO_ANNOTATIONS_ZIP = "annotations_trainval2017.zip"
FLICKR_CAPTIONS = ("Flickr8k.token.txt", "captions.txt")
FLICKR_SPLITS = {"train": "Flickr_8k.trainImages.txt", "dev": "Flickr_8k.devImages.txt"}


def coco_captions(split: str) -> str:
    return f"annotations/captions_{COCO_SPLITS[split]}.json"


def find_layout(root: Path) -> tuple[str, list[Path]]:
    """The kind of corpus in this folder, and the files that hold its captions and split."""
    if not root.is_dir():
        raise UserError(f"pragmatic.corpus.path: there is no folder {root}: put the corpus there, or name its folder")
    layouts = [
        ("coco", [coco_captions(split) for split in COCO_SPLITS]),
        ("coco", [COCO_ANNOTATIONS_ZIP]),
        *(("flickr", [captions, *FLICKR_SPLITS.values()]) for captions in FLICKR_CAPTIONS),
    ]
    for kind, names in layouts:
        if all((root / name).is_file() for name in names):
            return kind, [root / name for name in names]
    expected = "; or ".join(" and ".join(names) for _, names in layouts)
    raise UserError(f"pragmatic.corpus.path: {root} holds no corpus: it needs {expected}")
