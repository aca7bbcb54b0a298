"""`boxsieve run`."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from boxsieve import Head, InvalidInput, open_photo
from boxsieve.engine import checks, implied_input_size
from boxsieve_client.cli import picture_files, run_output
from boxsieve_client.cli.detector import RunFlags
from boxsieve_client.cli.flags import FontFlag, JsonFlag, check_output_path, flag_name, option, parse_size
from boxsieve_client.cli.tensor_files import Arrays, KeyFlag, image_count, read_inputs, select_images
from boxsieve_client.cli.terminal import describe_devices, note, say, say_json

_option = partial(option, panel="Photos: give a flag once for each image")


@dataclass
class PhotoFlags:
    image: Annotated[list[Path] | None, _option("PHOTO", "Give coordinates in this photo's pixels.")] = None
    image_size: Annotated[list[str] | None, _option("H,W", "The same, by size alone.")] = None
    draw: Annotated[list[Path] | None, _option("OUT", "Save the photo with its detections.")] = None

    def check(self, count: int) -> None:
        if self.image and self.image_size:
            raise InvalidInput("pass --image or --image-size, not both")
        if self.draw and not self.image:
            raise InvalidInput("--draw needs the photo to draw on; pass it with --image")
        for name, given in vars(self).items():
            if given and len(given) != count:
                raise InvalidInput(
                    f"the tensor holds {checks.counted(count, 'image')}, but {flag_name(name)} was given "
                    f"{checks.counted(len(given), 'time')}; give it once for each, or choose one with "
                    "--batch-index"
                )
        drawn = self.draw or []
        for position, path in enumerate(drawn):
            if not picture_files.can_save(path):
                raise InvalidInput(
                    f"--draw needs a picture's file name, such as out.jpg or out.png, got {path}"
                )
            check_output_path("--draw", path, [*(self.image or []), *drawn[:position]])


def run(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A detector's raw output, as .npy or .npz.")],
    photo_flags: PhotoFlags,
    run_flags: RunFlags,
    keys: KeyFlag = None,
    batch_index: Annotated[int | None, option("N", "Only this image of the batch.")] = None,
    font: FontFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Turn one saved tensor into detections, and print or draw them."""
    with run_flags.open() as (detector, server):
        inputs = _choose_image(read_inputs(file, detector.head, keys), batch_index)
        photo_flags.check(image_count(inputs))
        photos = [open_photo(path) for path in photo_flags.image or ()]
        sizes = [(photo.height, photo.width) for photo in photos]
        sizes += [parse_size("--image-size", text) for text in photo_flags.image_size or ()]
        if detector.model is None and (sizes or detector.head.mask_count):
            detector = detector._replace(head=_with_input_size(detector.head, inputs, sizes))
        found = detector.postprocess(inputs, sizes or None)
    for image, photo, path in zip(found, photos, photo_flags.draw or (), strict=False):
        picture_files.save(image.draw(photo, font=font), path)
    device = run_flags.device or "cpu"
    if as_json:
        devices = list(server.devices) if server else [device]
        say_json({"devices": devices, "images": [run_output.image_record(each) for each in found]})
        return
    say(f"{run_flags.connection.server}, on {describe_devices(server.devices)}" if server else f"on {device}")
    for number, image in enumerate(found, batch_index or 0):
        run_output.print_image(f"image {number}", image)


def _with_input_size(head: Head, inputs: Arrays, photo_sizes: list[tuple[int, int]]) -> Head:
    shapes = [array.shape for array in inputs.values() if array.ndim == 3]
    if head.input_size or len(shapes) != 1 or (head.normalized and head.resize == "stretch"):
        return head
    if size := implied_input_size(head, shapes[0], photo_sizes):
        note(f"taking the network's input to be {size[0]} x {size[1]}, from its rows; --input-size sets it")
    return replace(head, input_size=size)


def _choose_image(inputs: Arrays, index: int | None) -> Arrays:
    if index is None:
        return inputs
    if not 0 <= index < (count := image_count(inputs)):
        raise InvalidInput(f"--batch-index counts from 0 in a batch of {count}, got {index}")
    return select_images(inputs, [index])
