"""The flags that spell a `Head` and its `Options`, each named after its field."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, NamedTuple

import typer

from boxsieve import Head, InvalidInput, Options
from boxsieve.engine import (
    ACTIVATIONS,
    BOX_FORMATS,
    LAYOUTS,
    METHODS,
    OVERLAPS,
    RESIZES,
    as_options,
    head_from_file,
)
from boxsieve_client.cli.class_names import read_class_names
from boxsieve_client.cli.flags import flag_name, parse_list, parse_one, parse_size
from boxsieve_client.server_info import Model, ServerInfo

_DEFAULT = Options()


def _head(metavar: str | None, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel="Head: what is true of the model")


def _option(metavar: str | None, text: str, default: object = None) -> Any:
    shown = default is not None and str(default)
    panel = "Options: how to filter and suppress"
    return typer.Option(metavar=metavar, help=text, show_default=shown, rich_help_panel=panel)


@dataclass
class HeadFlags:
    layout: Annotated[
        str | None,
        _head("LAYOUT|FILE", f"{', '.join(LAYOUTS)}; or a model's .onnx or config.json.", "--head"),
    ] = None
    model: Annotated[str | None, _head("NAME", "A model of the server's, in place of --head.")] = None
    class_count: Annotated[int | None, _head("N", "Classes; unset, a YOLO head must hold 80.")] = None
    keypoint_count: Annotated[int | None, _head("N", "Keypoints of a pose head.")] = None
    box_format: Annotated[str | None, _head("NAME", f"{', '.join(BOX_FORMATS)}.")] = None
    activation: Annotated[str | None, _head("NAME", f"{', '.join(ACTIVATIONS)}.")] = None
    background_class: Annotated[int | None, _head("N", "A class that is never a detection.")] = None
    variances: Annotated[str | None, _head("LIST", "Of anchor deltas, such as 0.1,0.2.")] = None
    strides: Annotated[str | None, _head("LIST", "Of an undecoded head, such as 8,16,32.")] = None
    scale: Annotated[str | None, _head("X", "Of int8 or uint8 values; or boxes=X,scores=Y.")] = None
    zero_point: Annotated[str | None, _head("N", "Of int8 or uint8 values; or boxes=M,scores=N.")] = None
    input_size: Annotated[str | None, _head("H,W", "The network's input; one number if square.")] = None
    normalized: Annotated[bool | None, _head(None, "Coordinates are fractions of the input.")] = None
    resize: Annotated[str | None, _head("NAME", f"{', '.join(RESIZES)}.")] = None
    coord_start: Annotated[int | None, _head("N", "The first box column of a rows head.")] = None
    score_index: Annotated[int | None, _head("N", "The score column of a rows head.")] = None
    id_index: Annotated[int | None, _head("N", "The class column of a rows head; -1 for none.")] = None
    angle_index: Annotated[int | None, _head("N", "The angle's column in rotated rows.")] = None
    keypoint_dims: Annotated[int | None, _head("2|3", "2 if keypoints have no visibility.")] = None
    keypoints_normalized: Annotated[bool | None, _head(None, "Where keypoints and boxes differ in it.")] = (
        None
    )
    extras_first: Annotated[bool | None, _head(None, "Extras stand before the classes.")] = None
    channels_last: Annotated[bool | None, _head(None, "Of maps and prototypes.")] = None
    mask_count: Annotated[int | None, _head("N", "Mask coefficients of a segmentation head.")] = None
    bin_count: Annotated[int | None, _head("N", "Bins for each side of a yolov8_raw box.")] = None
    anchor_sizes: Annotated[
        str | None, _head("LISTS", "Of yolov5_raw, by stride: 10,13,16,30/30,61,62,45.")
    ] = None
    class_names: Annotated[
        str | None, _head("LIST|FILE", "As --names, or cat,dog; their count is checked.")
    ] = None


@dataclass
class OptionFlags:
    score_threshold: Annotated[
        str | None, _option("X", "Keep scores above this; or one per class.", _DEFAULT.score_threshold)
    ] = None
    iou_threshold: Annotated[
        str | None, _option("X", "Suppress overlaps above this; or one per class.", _DEFAULT.iou_threshold)
    ] = None
    max_detections: Annotated[str | None, _option("N|none", "Per image.", _DEFAULT.max_detections)] = None
    max_per_class: Annotated[str | None, _option("N|none", "Per image and class.")] = None
    max_candidates: Annotated[str | None, _option("N|none", "The most that enter suppression.")] = None
    multi_label: Annotated[bool | None, _option(None, "A row may be several classes at once.")] = None
    class_agnostic: Annotated[bool | None, _option(None, "Classes suppress each other.")] = None
    classes: Annotated[str | None, _option("LIST", "Only these class numbers.")] = None
    method: Annotated[str | None, _option("NAME", f"{', '.join(METHODS)}.")] = None
    sigma: Annotated[float | None, _option("X", "The width of soft_gaussian.", _DEFAULT.sigma)] = None
    overlap: Annotated[str | None, _option("NAME", f"{', '.join(OVERLAPS)}.", _DEFAULT.overlap)] = None
    trust_objectness: Annotated[bool | None, _option(None, "Skip rows of low objectness unread.")] = None


class Detector(NamedTuple):
    """With `model`, the head is that model's, as are the options that no flag set."""

    head: Head
    options: Options
    model: str | None


def choose_detector(
    head_flags: HeadFlags,
    option_flags: OptionFlags,
    server: ServerInfo | None,
    default_layout: str | None = None,
) -> Detector:
    given, overrides = _given(head_flags), _given(option_flags)
    if (name := given.pop("model", None)) is not None:
        model = _find_model(name, given, server)
        with naming_flags():
            return Detector(model.head, as_options(model.options, overrides), name)
    if given.setdefault("layout", default_layout) is None:
        raise InvalidInput(f"say how to read the tensor with --head: one of {', '.join(LAYOUTS)}")
    with naming_flags():
        layout = given.pop("layout")
        is_file = layout.lower().endswith((".onnx", ".json"))
        return Detector((head_from_file if is_file else Head)(layout, **given), Options(**overrides), None)


def _find_model(name: str, head_fields: Collection[str], server: ServerInfo | None) -> Model:
    if server is None:
        raise InvalidInput("--model names one of a server's models; pass --server too, or use --head")
    if head_fields:
        flags = ", ".join(map(flag_name, head_fields)).replace("--layout", "--head")
        raise InvalidInput(f"--model takes its head from the server, so leave out {flags}")
    if name not in server.models:
        raise InvalidInput(f"the server has no model {name!r}; it has {', '.join(server.models) or 'none'}")
    return server.models[name]


@contextmanager
def naming_flags(model: str | None = None) -> Iterator[None]:
    """Word the library's refusals in flags. No flag can change the head of a `model`, so that is in TOML."""
    head_fields = []

    def spell(name: str, value: str) -> str:
        if model is not None and hasattr(HeadFlags, name):
            head_fields.append(name)
            typed = f"[{value.strip('()').upper()}]" if value.startswith("(") else value
            return f"{name} = {typed}" if value else name
        if name in _OTHER_FLAGS or hasattr(HeadFlags, name) or hasattr(OptionFlags, name):
            typed = value.strip('"') if value.startswith('"') else value.strip("()").replace(" ", "").upper()
            return f"{_OTHER_FLAGS.get(name, flag_name(name))} {typed}".strip()
        return name

    try:
        yield
    except InvalidInput as error:
        message = error.worded(spell)
        raise InvalidInput(
            f"{message}; {in_toml('it', model)}" if model and head_fields else message
        ) from None


def in_toml(setting: str, model: str) -> str:
    return f"set {setting} in the head of the model {model!r}, in the server's TOML file"


def _given(flags: HeadFlags | OptionFlags) -> dict[str, Any]:
    return {
        name: _PARSERS[name](flag_name(name), value) if name in _PARSERS else value
        for name, value in vars(flags).items()
        if value is not None
    }


def _per_class(flag: str, text: str) -> float | list[float]:
    values = parse_list(flag, text, float)
    return values[0] if len(values) == 1 else values


def _per_input(flag: str, text: str, kind: type) -> Any:
    if "=" not in text:
        return parse_one(flag, text, kind)
    pairs = (item.partition("=") for item in text.split(","))
    return {name.strip(): parse_one(flag, value, kind) for name, _, value in pairs}


def _class_names(flag: str, text: str) -> Any:
    if "," in text and not os.path.exists(text):
        return [name.strip() for name in text.split(",")]
    names = read_class_names(text)
    return list(names.values()) if list(names) == list(range(len(names))) else names


def _limit(flag: str, text: str) -> int | None:
    return None if text.lower() == "none" else parse_one(flag, text, int)


_PARSERS: dict[str, Callable[[str, str], Any]] = {
    "variances": partial(parse_list, kind=float),
    "strides": partial(parse_list, kind=int),
    "scale": partial(_per_input, kind=float),
    "zero_point": partial(_per_input, kind=int),
    "input_size": parse_size,
    "anchor_sizes": lambda flag, text: [
        parse_list(flag, part, float) for part in re.split(r"[/;]|\]\s*,\s*\[", text)
    ],
    "class_names": _class_names,
    "score_threshold": _per_class,
    "iou_threshold": _per_class,
    "max_detections": _limit,
    "max_per_class": _limit,
    "max_candidates": _limit,
    "classes": partial(parse_list, kind=int),
}

_OTHER_FLAGS = {"layout": "--head", "image_sizes": "--image or --image-size", "font": "--font"}
