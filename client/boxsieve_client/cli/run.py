"""`boxsieve run`."""

import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import typer

import boxsieve
from boxsieve import Detections, Head, InvalidInput
from boxsieve.engine import LAYOUTS, misreadings, open_photo, prepare
from boxsieve_client import Client
from boxsieve_client.cli import picture_files, run_output
from boxsieve_client.cli.class_names import read_class_names
from boxsieve_client.cli.connection import ConnectionFlags, TransportFlag
from boxsieve_client.cli.detector import Detector, HeadFlags, OptionFlags, choose_detector, naming_flags
from boxsieve_client.cli.flags import JsonFlag, check_output_path, parse_size
from boxsieve_client.cli.misreadings import likely_misreadings
from boxsieve_client.cli.tensor_files import Arrays, KeyFlag, image_count, read_inputs, take_images
from boxsieve_client.cli.terminal import counted, describe_devices, note, say, say_json

_PANEL = "Photos: give a flag once for each image"


@dataclass
class PhotoFlags:
    image: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PHOTO", help="Give coordinates in this photo's pixels.", rich_help_panel=_PANEL
        ),
    ] = None
    image_size: Annotated[
        list[str] | None, typer.Option(metavar="H,W", help="The same, by size alone.", rich_help_panel=_PANEL)
    ] = None
    draw: Annotated[
        list[Path] | None,
        typer.Option(metavar="OUT", help="Save the photo with its detections.", rich_help_panel=_PANEL),
    ] = None

    def check(self, count: int) -> None:
        if self.image and self.image_size:
            raise InvalidInput("pass --image or --image-size, not both")
        if self.draw and not self.image:
            raise InvalidInput("--draw needs the photo to draw on; pass it with --image")
        for flag, given in (
            ("--image", self.image),
            ("--image-size", self.image_size),
            ("--draw", self.draw),
        ):
            if given and len(given) != count:
                raise InvalidInput(
                    f"the tensor holds {counted(count, 'image')}, but {flag} was given "
                    f"{counted(len(given), 'time')}; give it once for each, or choose one with --batch-index"
                )
        drawn = self.draw or []
        for position, path in enumerate(drawn):
            picture_files.check_picture_name(path)
            check_output_path("--draw", path, [*(self.image or []), *drawn[:position]])


def run(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A detector's raw output, as .npy or .npz.")],
    head_flags: HeadFlags,
    option_flags: OptionFlags,
    photo_flags: PhotoFlags,
    connection: ConnectionFlags,
    transport: TransportFlag = "auto",
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="Without --server: cpu (the default), cuda or cuda:N.")
    ] = None,
    keys: KeyFlag = None,
    batch_index: Annotated[
        int | None, typer.Option(metavar="N", help="Only this image of the batch.")
    ] = None,
    names: Annotated[
        str | None, typer.Option(metavar="coco|coco91|FILE", help="Class names: text, JSON or YAML.")
    ] = None,
    font: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For drawing names outside ASCII.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Turn one saved tensor into detections, and print or draw them."""
    _check_place(connection.server, device, transport)
    class_names = {} if names is None else read_class_names(names)
    with nullcontext() if connection.server is None else connection.connect(transport) as client:
        server = client.server_info() if client else None
        detector = choose_detector(head_flags, option_flags, server)
        inputs = _choose_image(read_inputs(file, detector.head, keys), detector.head, batch_index)
        photo_flags.check(image_count(inputs, detector.head))
        photos = [open_photo(path) for path in photo_flags.image or ()]
        sizes = [(photo.height, photo.width) for photo in photos]
        sizes += [parse_size("--image-size", text) for text in photo_flags.image_size or ()]
        if (sizes or detector.head.mask_count) and detector.model is None:
            detector = detector._replace(head=_with_input_size(detector.head, inputs))
        batch = _postprocess(inputs, detector, sizes or None, client, device)
    found = [replace(image, class_names=class_names or image.class_names) for image in batch]
    for image, photo, path in zip(found, photos, photo_flags.draw or (), strict=False):
        with naming_flags():
            picture_files.save(image.draw(photo, font=font), path)
    for warning in likely_misreadings(inputs, detector, found, class_names, has_photos=bool(sizes)):
        note(f"warning: {warning}")
    if as_json:
        devices = list(server.devices) if server else [device or "cpu"]
        say_json({"devices": devices, "images": [run_output.image_record(each) for each in found]})
        return
    say(f"{connection.server}, on {describe_devices(server.devices)}" if server else f"on {device or 'cpu'}")
    for number, image in enumerate(found, batch_index or 0):
        run_output.print_image(f"image {number}", image)


def _check_place(server: str | None, device: str | None, transport: str) -> None:
    if server is not None and device is not None:
        raise InvalidInput("--device chooses where this process computes, and a server has its own; drop one")
    if server is None and transport != "auto":
        raise InvalidInput("--transport says how tensors travel to a server; pass --server too")


def _choose_image(inputs: Arrays, head: Head, index: int | None) -> Arrays:
    if index is None:
        return inputs
    if not 0 <= index < (count := image_count(inputs, head)):
        raise InvalidInput(f"--batch-index counts from 0 in a batch of {count}, got {index}")
    return take_images(inputs, [index])


def _with_input_size(head: Head, inputs: Arrays) -> Head:
    layout = LAYOUTS[head.layout]
    if (
        head.input_size is not None
        or not layout.rows_per_cell
        or (head.normalized and head.resize == "stretch")
    ):
        return head
    row_count = inputs["output"].shape[layout.row_axes["output"]]
    if size := misreadings.square_input(head, row_count):
        taken = f"taking the network's input to be {size[0]} x {size[1]}, from its {row_count} rows"
        note(f"{taken}; --input-size sets it")
    return replace(head, input_size=size)


def _postprocess(
    inputs: Arrays,
    detector: Detector,
    sizes: Sequence[tuple[int, int]] | None,
    client: Client | None,
    device: str | None,
) -> Detections:
    # A server's refusal would come as text, which cannot be worded in flags.
    with (
        naming_flags(detector.model),
        warnings.catch_warnings(action="ignore", category=misreadings.Misreading),
    ):
        if client or sizes:
            request = prepare(inputs, detector.head, detector.options, image_sizes=sizes)
            if doubt := misreadings.check_photos(
                request.head, request.plan.row_count, request.tables.get("photos", ())
            ):
                note(f"warning: {doubt}")
        if client is None:
            return boxsieve.postprocess(
                inputs, detector.head, detector.options, image_sizes=sizes, device=device
            )
        head = None if detector.model else detector.head
        return client.postprocess(inputs, head, detector.options, model=detector.model, image_sizes=sizes)
