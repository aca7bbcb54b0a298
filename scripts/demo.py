"""`make demo`: start a server, stream it a real YOLOv8 output, print the detections and draw them."""

import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from boxsieve import Head
from boxsieve_client import Client, Frame
from boxsieve_client.cli import picture_files, run_output
from boxsieve_client.cli.terminal import describe_devices

SAMPLE = Path(__file__).resolve().parents[1] / "examples" / "sample"
PICTURE = Path("build/demo.jpg")


@contextmanager
def running_server() -> Iterator[str]:
    """The address of a new server, once it is ready."""
    command = [sys.executable, "-m", "boxsieve_server", "--host", "127.0.0.1", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            for line in server.stdout:
                print(f"  server: {line.rstrip()}", flush=True)
                if listening := re.search(r"listening on (\S+:\d+)", line):
                    yield listening[1]
                    return
            sys.exit("the server did not start")
        finally:
            server.terminate()
            server.communicate()


def main() -> None:
    output = np.load(SAMPLE / "coffee_yolov8n.npz")["output"]
    photo = Image.open(SAMPLE / "coffee.jpg")
    frame = Frame(output, image_sizes=[(photo.height, photo.width)])

    print("Starting boxsieve-server. On a GPU, its first start compiles the kernels.", flush=True)
    # Sent inline, the whole tensor meets the server's own score filter.
    with running_server() as address, Client(address, transport="inline") as client:
        devices = client.server_info().devices
        [found] = client.stream([frame], Head("yolov8", input_size=(640, 640), class_names="coco"))

    print(f"\nStreamed YOLOv8n's output, {output.dtype} {list(output.shape)}, to {address}.")
    print(f"Back end: {describe_devices(devices)}\n")
    run_output.print_image("coffee.jpg", found[0])
    PICTURE.parent.mkdir(exist_ok=True)
    picture_files.save(found[0].draw(photo), PICTURE)
    print(f"\nDrawn on the photo: {PICTURE}")


if __name__ == "__main__":
    main()
