"""COCO 2017 (Lin et al., 2014), kept in its zip files."""

from pathlib import Path

from refgames.errors import UserError

_SERVER = "http://images.cocodataset.org"
# Each file's address and MD5.
COCO_FILES = {
    "annotations_trainval2017.zip": (
        f"{_SERVER}/annotations/annotations_trainval2017.zip",
        "f4bbac642086de4f52a3fdda2de5fa2c",
    ),
    "train2017.zip": (f"{_SERVER}/zips/train2017.zip", "cced6f7f71b7629ddf16f17bbcfab6b2"),
    "val2017.zip": (f"{_SERVER}/zips/val2017.zip", "442b8da7639aecaf257c1dceb8ba8c80"),
}


def download_file(url: str, md5: str, file: Path) -> None:
    """The file takes its name only once its checksum is right."""
    import pooch

    try:
        pooch.retrieve(url, f"md5:{md5}", fname=file.name, path=file.parent, progressbar=True)
    except (ValueError, OSError) as error:
        raise UserError(f"{url} could not be downloaded whole: {error}") from error
