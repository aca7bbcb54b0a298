"""`boxsieve export`."""

from pathlib import Path
from typing import Annotated

import typer

from boxsieve import InvalidInput
from boxsieve_client.cli.detector import DetectorFlags, as_flag
from boxsieve_client.cli.flags import check_output_path
from boxsieve_client.cli.terminal import say


def _as_own_flag(name: str, value: str) -> str:
    return "--image-sizes" if name == "image_sizes" else as_flag(name, value)


def export(
    source: Annotated[Path, typer.Argument(metavar="IN.onnx", help="A detector, exported without NMS.")],
    target: Annotated[
        Path,
        typer.Argument(
            metavar="OUT", help="The new .onnx, or a .json for the program that boxsieve.h loads."
        ),
    ],
    detector_flags: DetectorFlags,
    image_sizes: Annotated[
        bool,
        typer.Option("--image-sizes", help="Add an input for the photos' sizes, and report in their pixels."),
    ] = False,
) -> None:
    """Append the post-processing to an ONNX model, for ONNX Runtime to run without Python."""
    import boxsieve.onnx  # onnx is slow to import.

    check_output_path("OUT", target, [source])
    detector = detector_flags.choose(None, None, export=source)
    try:
        model = boxsieve.onnx.append(source, detector.head, detector.options, image_sizes=image_sizes)
    except InvalidInput as error:
        raise InvalidInput(error.worded(_as_own_flag)) from None
    is_program = target.suffix.lower() == ".json"
    target.write_bytes(model.graph.node[-1].attribute[0].s if is_program else model.SerializeToString())
    say(f"wrote {target}, for the layout {detector.head.layout}")
    say(f"{'link with' if is_program else 'register with ONNX Runtime:'} {boxsieve.onnx.library_path()}")
