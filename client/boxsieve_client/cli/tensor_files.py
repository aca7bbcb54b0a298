"""Reading a head's inputs from .npy and .npz files. Nothing is ever unpickled."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

from boxsieve import Head, InvalidInput
from boxsieve.engine import describe

Arrays = dict[str, NDArray[Any]]

_OPTIONAL_INPUTS = ("anchors", "objectness", "keypoints", "masks")
_DETR_INPUTS = ("logits", "pred_logits", "pred_masks")

KeyFlag = Annotated[
    list[str] | None,
    typer.Option(
        "--key",
        metavar="[INPUT=]KEY",
        help="An array to read from an .npz, such as output0, boxes=loc or anchors=none. Give it for each.",
    ),
]


def read_inputs(path: Path, head: Head, key_flags: Sequence[str] | None) -> Arrays:
    """The arrays that `head` reads, by input name, each with its batch axis."""
    contents = path.read_bytes()
    if not contents.startswith((np.lib.format.MAGIC_PREFIX, b"PK")):
        raise InvalidInput(f"{path} is not a .npy or .npz file; write one with numpy.save or numpy.savez")
    try:
        loaded = np.load(io.BytesIO(contents), allow_pickle=False)
        archive = {"output": loaded} if isinstance(loaded, np.ndarray) else loaded
        arrays = {
            name: archive[key] for name, key in _choose_keys(path, archive, head, key_flags or ()).items()
        }
    except InvalidInput:
        raise
    except Exception as error:  # Damage shows as an error of zipfile, zlib, tokenize or NumPy.
        raise InvalidInput(f"cannot read {path}; save it again as plain arrays: {error}") from None
    if not arrays or not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise InvalidInput(
            f"{path} holds no NumPy arrays; from torch, use numpy.save(path, tensor.cpu().numpy())"
        )
    return _with_batch_axis(arrays)


def image_count(arrays: Arrays) -> int:
    shapes = {name: array.shape for name, array in arrays.items() if name != "anchors"}
    if len(counts := {shape[:1] for shape in shapes.values()}) > 1 or () in counts:
        listed = ", ".join(f"{name} {list(shape)}" for name, shape in shapes.items())
        raise InvalidInput(f"the arrays must have the same images, got {listed}; choose some with --key")
    return int(counts.pop()[0])


def select_images(arrays: Arrays, images: Sequence[int]) -> Arrays:
    return {name: array if name == "anchors" else array[list(images)] for name, array in arrays.items()}


def _held(path: Path, archive: Mapping[str, Any]) -> str:
    return f"{path} holds {', '.join(archive)}"


def _choose_keys(path: Path, archive: Mapping[str, Any], head: Head, flags: Sequence[str]) -> dict[str, str]:
    """Keys by input name: those that `flags` give and those named after an input, or else every key."""
    given = {}
    for flag in flags:
        name, _, key = flag.partition("=") if "=" in flag and flag not in archive else (flag, "", flag)
        if key not in archive and not (key == "none" and name in _OPTIONAL_INPUTS):
            raise InvalidInput(f"there is no key {key!r}; {_held(path, archive)}")
        given[name] = key
    is_detr = "pred_boxes" in archive
    required = ["pred_boxes"] if is_detr else list(describe(head).inputs)
    optional = _DETR_INPUTS if is_detr else _OPTIONAL_INPUTS if "boxes" in required else ()
    named = {name: name for name in (*required, *optional) if name in archive}
    if not given and not named.keys() >= set(required):
        return {key: key for key in archive}
    if "anchors" in named and "anchors" not in given and "boxes" not in given and len(archive) > len(named):
        raise InvalidInput(
            f"{_held(path, archive)}; pass --key boxes=KEY for the deltas that go with the anchors, or "
            "--key anchors=none if the boxes are decoded"
        )
    if any(name == key and key not in named for name, key in given.items()):  # An output, or maps.
        named = {name: name for name in named if name == "protos"}
    keys = {name: key for name, key in named.items() if key not in given.values()} | given
    return {name: key for name, key in keys.items() if key in archive}


def _with_batch_axis(arrays: Arrays) -> Arrays:
    if "anchors" in arrays and arrays["anchors"].shape[:-2] == (1,):
        arrays["anchors"] = arrays["anchors"][0]
    if any(array.ndim > 2 for name, array in arrays.items() if name != "protos"):
        return arrays
    if "scores" in arrays and arrays["scores"].ndim == 1 and "classes" not in arrays:
        arrays["scores"] = arrays["scores"][:, None]
    return {name: a if name == "anchors" or a.ndim > 3 else a[None] for name, a in arrays.items()}
