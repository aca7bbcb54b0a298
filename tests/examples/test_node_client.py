"""The client in another language, which prefilters by itself."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import boxsieve
from tests.servers import shared_server

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.mark.skipif(not (shutil.which("node") and shutil.which("npm")), reason="needs Node.js")
def test_node_sends_few_rows_and_gets_the_answer_of_the_whole_frame(tmp_path):
    shutil.copy(EXAMPLES / "node" / "package.json", tmp_path)
    install = ["npm", "install", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run(install, cwd=tmp_path, check=True)
    real = np.load(EXAMPLES / "sample" / "coffee_yolov8n.npz")["output"].astype(np.float32)
    real[0, 9, 0], real[0, 9, 1] = np.nan, 0.3  # One row is invalid, and one just fails.

    for frame, has_detections in ((real, True), (np.zeros_like(real), False)):
        frame.tofile(tmp_path / "output.bin")
        ran = subprocess.run(
            ["node", EXAMPLES / "node" / "client.js", tmp_path / "output.bin", shared_server().address],
            env=os.environ | {"NODE_PATH": str(tmp_path / "node_modules")},
            capture_output=True,
            text=True,
        )
        [found] = boxsieve.postprocess(frame, "yolov8", score_threshold=0.3)
        columns = (each.tolist() for each in (found.classes, found.scores, found.boxes, found.indices))
        printed = [tuple(json.loads(line).values()) for line in ran.stdout.splitlines()]
        sent = found.valid_count + found.invalid_count
        assert ran.stderr == f"sent {sent} rows, of which {found.invalid_count} invalid\n"
        assert printed == list(zip(*columns, strict=True))
        assert bool(printed) == has_detections
