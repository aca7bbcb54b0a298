"""Photos, from files, Pillow images and arrays. Pillow is imported only when one is opened."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from boxsieve.basics import checks
from boxsieve.basics.errors import InvalidInput

if TYPE_CHECKING:
    from PIL.Image import Image


def open_photo(path: str | os.PathLike[str]) -> "Image":
    """A file as a viewer shows it: an RGB Pillow image, turned as its EXIF orientation says."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    with open(path, "rb") as file:
        try:
            return as_photo(ImageOps.exif_transpose(Image.open(file)))
        except UnidentifiedImageError:
            raise InvalidInput(f"{path} is not a picture that Pillow reads, such as JPEG or PNG") from None
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise InvalidInput(f"cannot read the picture {path}: {error}") from None


def as_photo(photo: Any) -> "Image":
    """A new RGB image. Only a file is turned: an image or array has the size that its owner sees."""
    from PIL import Image

    if isinstance(photo, str | os.PathLike):
        return open_photo(photo)
    is_bytes = isinstance(photo, np.ndarray) and photo.dtype == np.uint8 and photo.ndim > 1
    if is_bytes and photo.shape[2:] in ((), (1,), (3,), (4,)):
        photo = Image.fromarray(photo[..., 0] if photo.shape[2:] == (1,) else photo)
    if not isinstance(photo, Image.Image) or not all(photo.size):
        raise checks.refuse("photo", "a path, a Pillow image, or a uint8 array of grey, RGB or RGBA", photo)
    if photo.mode.startswith("I;16"):  # Converting alone would clip all but the darkest pixels to white.
        photo = Image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
    if photo.has_transparency_data:  # What is transparent often hides black, as does black text.
        photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
    converted: Image.Image = photo.convert("RGB")
    return converted
