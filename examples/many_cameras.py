"""Stream many cameras through one server. Each camera replays a stored output, at its own steady rate.

boxsieve-server &
python examples/many_cameras.py --cameras 16
"""

import argparse
import asyncio
from pathlib import Path

import numpy as np

from boxsieve import Head
from boxsieve_client import AsyncClient, Frame

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--server", default="localhost:50051")
parser.add_argument("--cameras", type=int, default=16)
parser.add_argument("--frames", type=int, default=90, help="from each camera, at 30 a second")
arguments = parser.parse_args()

output = np.load(Path(__file__).parent / "sample" / "coffee_yolov8n.npz")["output"]
head = Head("yolov8", input_size=(640, 640), class_names="coco")


async def frames():
    for _ in range(arguments.frames):
        yield Frame(output, image_sizes=[(400, 600)])
        await asyncio.sleep(1 / 30)


async def watch(client: AsyncClient, camera: int) -> None:
    seen = [found[0].names async for found in client.stream(frames(), head)]
    print(f"camera {camera}: {len(seen)} frames, the last with {', '.join(seen[-1])}")


async def main() -> None:
    async with AsyncClient(arguments.server) as client:
        await asyncio.gather(*(watch(client, camera) for camera in range(arguments.cameras)))


asyncio.run(main())
