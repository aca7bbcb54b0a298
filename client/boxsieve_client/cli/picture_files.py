"""Saving the pictures that --draw makes."""

import io
from pathlib import Path

from PIL import Image

from boxsieve import InvalidInput


def can_save(path: Path) -> bool:
    return Image.registered_extensions().get(path.suffix.lower()) in Image.SAVE


def save(photo: Image.Image, path: Path) -> None:
    """Encodes first, so that a format which refuses the photo leaves an existing file as it was."""
    encoded = io.BytesIO()
    encoded.name = path.name  # Pillow chooses the format by it
    try:
        photo.save(encoded, quality=90)
    except (ValueError, OSError) as error:
        raise InvalidInput(f"cannot save {path} in that format; try .jpg or .png: {error}") from None
    path.write_bytes(encoded.getvalue())
