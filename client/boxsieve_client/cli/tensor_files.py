"""Reading a head's inputs from .npy and .npz files. Nothing is ever unpickled."""

import io
import sys
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated, Any

import numpy as np
import typer
from numpy.lib import format as npy
from numpy.typing import NDArray

from boxsieve import Head, InvalidInput
from boxsieve.engine import LAYOUTS, named_arrays
from boxsieve_client.cli.terminal import note, printable

Arrays = dict[str, NDArray[Any]]
Shapes = Mapping[str, tuple[int, ...]]

KeyFlag = Annotated[
    list[str] | None,
    typer.Option(
        "--key",
        metavar="[INPUT=]KEY",
        help="The array to read from an .npz: KEY (once for each map), protos=KEY, or "
        "boxes=KEY, scores=KEY and anchors=KEY|none.",
    ),
]

_NO_ANCHORS = "none"
_DETR_KEYS = {"boxes": ("pred_boxes",), "scores": ("logits", "pred_logits")}  # as DETR's own code names them
_DAMAGE = (
    ValueError,
    EOFError,
    OSError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
    SyntaxError,
    tokenize.TokenError,
)


def read_inputs(path: Path, head: Head, key_flags: Sequence[str] | None) -> Arrays:
    """The arrays that `head` reads, by input name, each with its batch axis."""
    names = (*LAYOUTS[head.layout].row_axes, *["protos"] * bool(head.mask_count))
    with path.open("rb") as opened, _explaining_damage(path):
        file: IO[bytes] = opened if opened.seekable() else io.BytesIO(opened.read())
        magic = file.read(len(npy.MAGIC_PREFIX))
        file.seek(0)
        if magic == npy.MAGIC_PREFIX:
            arrays = _read_npy(file, path, names, key_flags)
        elif magic.startswith(b"PK"):
            arrays = _read_npz(file, path, names, head, key_flags or ())
        else:
            raise InvalidInput(f"{path} is not a .npy or .npz file; write one with numpy.save or numpy.savez")
    return _with_batch_axis(arrays)


def image_count(arrays: Arrays, head: Head) -> int:
    if LAYOUTS[head.layout].takes_maps and all(array.ndim > 3 for array in arrays.values()):
        return len(next(iter(arrays.values())))
    batch = arrays.get("scores", min(arrays.values(), key=np.ndim))
    if batch.ndim != 3:
        raise InvalidInput(f"a detector's output has 3 axes, or 2 without the batch, got shape {batch.shape}")
    if "boxes" in arrays and arrays["boxes"].shape[:2] != batch.shape[:2]:
        shapes = f"{arrays['boxes'].shape} and {batch.shape}"
        raise InvalidInput(f"boxes and scores must have the same images and rows, got shapes {shapes}")
    return len(batch)


def take_images(arrays: Arrays, images: Sequence[int]) -> Arrays:
    return {name: array if name == "anchors" else array[list(images)] for name, array in arrays.items()}


@contextmanager
def _explaining_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except InvalidInput:
        raise
    except _DAMAGE as error:
        raise InvalidInput(f"{path} is damaged or cut short, so save it again: {error}") from None


def _read_npy(file: IO[bytes], path: Path, names: Sequence[str], key_flags: Sequence[str] | None) -> Arrays:
    if key_flags:
        raise InvalidInput(f"--key chooses from an .npz archive, but {path} is one array; leave it out")
    if len(names) > 1:
        raise InvalidInput(
            f"this head reads two arrays, but {path} is one; save both with "
            f"numpy.savez(path, {names[0]}=..., {names[1]}=...)"
        )
    return {"output": _read_array(file, str(path))}


def _read_npz(file: IO[bytes], path: Path, names: Sequence[str], head: Head, flags: Sequence[str]) -> Arrays:
    with zipfile.ZipFile(file) as archive:
        members = {name.removesuffix(".npy"): name for name in archive.namelist() if name.endswith(".npy")}
        if not members:
            raise InvalidInput(
                f"{path} holds no NumPy arrays; from torch, use numpy.save(path, tensor.cpu().numpy())"
            )
        shapes = {key: _read_header(archive.open(member))[0] for key, member in members.items()}
        layout = LAYOUTS[head.layout]
        if layout.takes_maps and (maps := _choose_maps(path, shapes, flags)):
            read = {
                name: _read_array(archive.open(members[key]), f"{key!r} in {path}")
                for name, key in maps.items()
            }
            return named_arrays(read, head)
        keys = _parse_keys(flags, (*names, *layout.optional_inputs))
        for name, key in keys.items():
            if key not in shapes and (name, key) != ("anchors", _NO_ANCHORS):
                raise InvalidInput(f"{path} has no key {key!r}; it holds {_listed(shapes)}")
        wants_deltas = head.variances is not None or keys.get("anchors", _NO_ANCHORS) != _NO_ANCHORS
        if wants_deltas and "boxes" not in keys and shapes.keys() & {"boxes", "deltas"} - set(keys.values()):
            keys["boxes"] = _choose_deltas(path, shapes, taken=list(keys.values()))
        for name in names:
            if name not in keys:
                keys[name] = _choose_key(path, name, head, shapes, taken=list(keys.values()))
        if layout.optional_inputs and "anchors" not in keys:
            keys["anchors"] = _choose_anchors(path, head, shapes, keys)
        return {
            name: _read_array(archive.open(members[key]), f"{key!r} in {path}")
            for name, key in keys.items()
            if (name, key) != ("anchors", _NO_ANCHORS)
        }


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read(file)
    return shape, dtype


def _read_array(file: IO[bytes], where: str) -> NDArray[Any]:
    dtype = _read_header(file)[1]
    if dtype.hasobject:
        raise InvalidInput(
            f"{where} holds pickled Python objects, which could run code and are never loaded; "
            "save plain arrays, such as numpy.savez(path, **outputs)"
        )
    if dtype.kind == "V" and dtype.names is None:
        raise InvalidInput(
            f"{where} holds raw bytes ({dtype}), as numpy.save writes bfloat16; convert before saving, "
            "with numpy.save(path, array.astype('float32'))"
        )
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _parse_keys(flags: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    keys = {}
    for flag in flags:
        name, equals, key = flag.partition("=")
        if not equals or name not in names:
            name, key = "output", flag
        if name not in names or name in keys:
            forms = " ".join(f"--key {_key_form(each)}" for each in names)
            raise InvalidInput(f"this head takes {forms}, each at most once, got --key {flag}")
        keys[name] = key
    return keys


def _choose_maps(path: Path, shapes: Shapes, flags: Sequence[str]) -> dict[str, str]:
    """Keys by input name: those that the flags give, or else of every array with a map's axes."""
    keys = {"protos" if flag.startswith("protos=") else flag: flag.removeprefix("protos=") for flag in flags}
    for key in keys.values():
        if key not in shapes:
            raise InvalidInput(f"{path} has no key {key!r}; it holds {_listed(shapes)}")
    if keys.keys() <= {"protos"}:
        keys |= {key: key for key, shape in shapes.items() if len(shape) > 3 and key not in keys.values()}
    return keys if len(keys) > 2 or all(len(shapes[key]) > 3 for key in keys.values()) else {}


def _key_form(name: str) -> str:
    return "KEY" if name == "output" else f"{name}=KEY"


def _could_be(name: str, shape: tuple[int, ...]) -> bool:
    if name == "protos":
        return len(shape) == 4
    if name == "boxes":
        return 2 <= len(shape) <= 4 and shape[-1] in (4, 5)
    return len(shape) in (2, 3) or (name == "scores" and len(shape) == 1)


def _choose_key(path: Path, name: str, head: Head, shapes: Shapes, taken: Sequence[str]) -> str:
    """The key named after the input, or else the only one whose shape fits."""
    wants_logits = name == "scores" and head.activation in ("sigmoid", "softmax")
    for key in (
        *["logits"] * wants_logits,
        name,
        *(_DETR_KEYS.get(name, ()) if LAYOUTS[head.layout].normalized else ()),
    ):
        if key in shapes and key not in taken:
            return key
    free = {key: shape for key, shape in shapes.items() if key not in (*taken, "anchors")}
    fitting = {key: shape for key, shape in free.items() if _could_be(name, shape)}
    if not fitting:
        raise InvalidInput(f"no array in {path} is shaped like a head's {name}; it holds {_listed(shapes)}")
    if len(fitting) == 1:
        return next(iter(fitting))
    question = f"which array in {path} is the {name}? It holds {_listed(fitting)}"
    return _ask(question, list(fitting), f"pass --key {_key_form(name)}")


def _choose_deltas(path: Path, shapes: Shapes, taken: Sequence[str]) -> str:
    """Beside another array of its shape, the key `boxes` may well hold decoded boxes."""
    if "deltas" in shapes and "deltas" not in taken:
        return "deltas"
    others = (*taken, "scores", "logits", "anchors")
    alike = [key for key, shape in shapes.items() if shape == shapes["boxes"] and key not in others]
    if alike == ["boxes"]:
        return "boxes"
    return _ask(
        f"which array in {path} holds the deltas: {' or '.join(alike)}?", alike, "pass --key boxes=KEY"
    )


def _choose_anchors(path: Path, head: Head, shapes: Shapes, keys: Mapping[str, str]) -> str:
    """Anchors turn the boxes into deltas, so an archive that may hold both kinds of box is ambiguous."""
    if "anchors" not in shapes:
        return _NO_ANCHORS
    others = [shape for key, shape in shapes.items() if key not in (*keys.values(), "anchors")]
    if head.variances is not None or shapes[keys["boxes"]] not in others:
        return "anchors"
    question = f"{path} holds anchors and several arrays of boxes; which anchors go with {keys['boxes']!r}?"
    cure = "pass --key anchors=anchors if they are deltas, or --key anchors=none if they are decoded"
    return _ask(question, ["anchors", _NO_ANCHORS], cure)


def _ask(question: str, keys: Sequence[str], cure: str) -> str:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise InvalidInput(f"{question} - {cure}")
    note(question)
    while True:
        print(printable(f"Key ({', '.join(keys)}): "), end="", file=sys.stderr, flush=True)
        if not (answer := sys.stdin.readline()):
            raise InvalidInput(f"no key was chosen; {cure}")
        if answer.strip() in keys:
            return answer.strip()


def _listed(shapes: Shapes) -> str:
    return ", ".join(f"{key} {list(shape)}" for key, shape in shapes.items())


def _with_batch_axis(arrays: Arrays) -> Arrays:
    if "scores" not in arrays:
        is_one_image = "output" in arrays and arrays["output"].ndim == 2
        return {
            name: array[None] if is_one_image and array.ndim < 4 else array for name, array in arrays.items()
        }
    boxes, scores = arrays["boxes"], arrays["scores"]
    if scores.ndim == 1:
        scores = scores[:, None]
    if scores.ndim == 2 and boxes.ndim == 3 and len(scores) < scores.shape[1]:
        raise InvalidInput(
            f"scores {list(scores.shape)} with boxes {list(boxes.shape)} could lack a class axis or a batch "
            "axis; save scores as [images, rows, classes]"
        )
    if scores.ndim == 2:
        boxes, scores = boxes[None], scores[None]
    batched = arrays | {"boxes": boxes, "scores": scores}
    if "anchors" in arrays and arrays["anchors"].shape[:-2] == (1,):
        batched["anchors"] = arrays["anchors"][0]
    return batched
