"""`boxsieve detect`."""

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

import boxsieve
from boxsieve import Head, InvalidInput
from boxsieve.engine import checks
from boxsieve_client.cli import picture_files, run_output
from boxsieve_client.cli.detector import RunFlags, describe_error
from boxsieve_client.cli.flags import FontFlag, JsonFlag, check_output_path, option, parse_list
from boxsieve_client.cli.onnx_model import OnnxModel
from boxsieve_client.cli.photo_lists import PhotoFile, check_distinct, list_photos
from boxsieve_client.cli.terminal import note, say_json

_pixel_flag = partial(option, panel="Pixels: the model gets (pixel - mean) / std. Unset, as its family does")


@dataclass
class PixelFlags:
    channel_order: Annotated[str | None, _pixel_flag("rgb|bgr", "As the model takes them.")] = None
    mean: Annotated[str | None, _pixel_flag("X|X,X,X", "From 0 to 255, in the model's order.")] = None
    std: Annotated[str | None, _pixel_flag("X|X,X,X", "255 gives values from 0 to 1.")] = None

    def normalize(self, head: Head, pixels: Any, takes_bytes: bool) -> Any:
        if takes_bytes:
            if self.mean or self.std:
                raise InvalidInput("this model takes uint8 pixels as they are, so leave out --mean and --std")
            return head.normalize(pixels, self.channel_order, mean=0, std=1)
        mean, std = (
            None if text is None else parse_list(flag, text, float)
            for flag, text in (("--mean", self.mean), ("--std", self.std))
        )
        return head.normalize(pixels, self.channel_order, mean, std)


def detect(
    file: Annotated[Path, typer.Argument(metavar="MODEL.onnx", help="The detector.")],
    paths: Annotated[list[Path], typer.Argument(metavar="PHOTO...", help="Photos, or folders of them.")],
    pixel_flags: PixelFlags,
    run_flags: RunFlags,
    keys: Annotated[
        list[str] | None,
        typer.Option("--key", metavar="NAME", help="Read only this output of the model. Give it for each."),
    ] = None,
    draw: Annotated[Path | None, option("FOLDER", "Save each photo there, with its detections.")] = None,
    font: FontFlag = None,
    as_json: JsonFlag = False,
    coco: Annotated[Path | None, option("OUT.json", "Write COCO result records.")] = None,
    category_ids: Annotated[str | None, option("coco91|classes|LIST", "The classes' ids in --coco.")] = None,
    bbox: Annotated[
        bool, typer.Option(help="Whether --coco writes boxes. Leave them out to score masks.")
    ] = True,
) -> None:
    """Run an ONNX model on photos, and print or draw what it finds."""
    photos = list_photos(paths, draw)
    _check_outputs(file, photos, draw, coco)
    ids: Any = category_ids
    if category_ids and category_ids[0].isdigit():
        ids = parse_list("--category-ids", category_ids, int)
    images, records, unreadable = [], [], []
    with run_flags.open(export=file) as (detector, _):
        # CenterFace's published file declares a size that is not meant.
        network = OnnxModel(file, keys, frees_sizes=detector.head.layout == "centerface")
        for each in _with_progress(photos):
            try:
                photo = boxsieve.open_photo(each.path)
            except (InvalidInput, OSError) as error:
                note(f"boxsieve: {describe_error(error)}")
                unreadable.append(str(each.path))
                continue
            image = pixel_flags.normalize(detector.head, detector.head.prepare(photo), network.takes_bytes)
            found = detector.postprocess(network.run(image), [(photo.height, photo.width)])
            if coco:
                records += found.to_coco([each.coco_id], ids, bbox=bbox)
            if draw:
                (draw / each.name).parent.mkdir(parents=True, exist_ok=True)
                picture_files.save(found[0].draw(photo, font=font), draw / each.drawing_name)
            if as_json:
                size = {"height": photo.height, "width": photo.width}
                images.append({"file": str(each.path)} | size | run_output.image_record(found[0]))
            else:
                run_output.print_image(str(each.path), found[0])
    if coco:
        coco.write_text(json.dumps(records))
    if as_json:
        say_json({"images": images, "unreadable": unreadable})
    if unreadable:
        raise InvalidInput(f"could not read {len(unreadable):,} of {checks.counted(len(photos), 'photo')}")


def _check_outputs(model: Path, photos: Sequence[PhotoFile], draw: Path | None, coco: Path | None) -> None:
    if coco:
        check_output_path("--coco", coco, [model, *(photo.path for photo in photos)])
        check_distinct("--coco", photos, [photo.coco_id for photo in photos])
    if draw:
        if not draw.is_dir() and (draw.exists() or picture_files.can_save(draw)):
            raise InvalidInput(f"--draw takes a folder, in which each photo keeps its name, got {draw}")
        drawings = [draw / photo.drawing_name for photo in photos]
        check_distinct("--draw", photos, drawings)
        originals = {photo.path.resolve() for photo in photos}
        for drawing in drawings:
            if drawing.resolve() in originals:
                raise InvalidInput(
                    f"--draw {draw} would overwrite the photo {drawing}; choose another folder"
                )


def _with_progress(photos: Sequence[PhotoFile]) -> Iterator[PhotoFile]:
    console, columns = Console(stderr=True), (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not console.is_terminal,
    ) as bar:
        yield from bar.track(photos, description="photos")
