"""The photos that a command was given, each with the name that its results go by."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from boxsieve import InvalidInput
from boxsieve_client.cli.picture_files import can_save

_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".bmp", ".gif", ".tif", ".tiff", ".heic")


class PhotoFile(NamedTuple):
    """`name` is its path from the folder that was given, or else its file name."""

    path: Path
    name: Path

    @property
    def drawing_name(self) -> Path:
        return self.name if can_save(self.name) else Path(f"{self.name}.jpg")

    @property
    def coco_id(self) -> int | str:
        stem = str(self.name.with_suffix(""))
        return int(stem) if stem.isascii() and stem.isdecimal() else stem


def list_photos(paths: Sequence[Path], drawings: Path | None) -> list[PhotoFile]:
    """A folder stands for the photos anywhere in it, less hidden files and the folder of `drawings`."""
    photos: list[PhotoFile] = []
    for path in paths:
        found = (
            list(_in_folder(path, path, drawings)) if path.is_dir() else [PhotoFile(path, Path(path.name))]
        )
        if not found:
            raise InvalidInput(f"the folder {path} holds no photos, such as .jpg or .png files")
        photos += found
    return photos


def _in_folder(root: Path, folder: Path, drawings: Path | None) -> Iterator[PhotoFile]:
    for path in sorted(folder.glob("[!.]*")):
        if path.is_dir():
            if not path.is_symlink() and not (drawings and path.resolve() == drawings.resolve()):
                yield from _in_folder(root, path, drawings)
        elif path.suffix.lower() in _SUFFIXES:
            yield PhotoFile(path, path.relative_to(root))


def check_distinct(flag: str, photos: Sequence[PhotoFile], results: Sequence[object]) -> None:
    first: dict[object, PhotoFile] = {}
    for photo, result in zip(photos, results, strict=True):
        if (other := first.setdefault(result, photo)) is not photo:
            raise InvalidInput(
                f"{other.path} and {photo.path} would both be {result} in {flag}; rename one, or give "
                "a folder that holds both"
            )
