"""Call a server on loopback with perf_analyzer and grpcurl, and check what they report.

Run it as `make perf-analyzer-check`, which fetches both tools. It checks that they work with the
server; its few requests measure nothing.
"""

import argparse
import base64
import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.servers import running_server

MODELS = """
[models.yolo]
head = { layout = "yolov8", input_size = [640, 640] }
inputs.output0 = { shape = [-1, 84, 8400] }

[models.pose]
head = { layout = "yolov8", class_count = 1, keypoint_count = 17 }
inputs.output0 = { shape = [1, 56, 2100], dtype = "float16" }

[models.table]
head = "rows"
"""
SAMPLE = Path(__file__).resolve().parents[1] / "examples" / "sample" / "coffee_yolov8n.npz"
REQUESTS = 40
TIMEOUT_SECONDS = 120
ROW = [0, 0, 10, 10, 0.5, 0]


def perf_analyzer_cases(frames: Path) -> dict[str, list[str]]:
    real = ["-m", "yolo", "--input-data", str(frames)]
    return {
        "plain": real,
        "streaming": [*real, "--streaming", "--async", "--concurrency-range", "4"],
        "system shared memory": [*real, "--shared-memory", "system"],
        "a batch, with options": [*real, "-b", "2", "--request-parameter", "score_threshold:0.5:string"],
        "inputs made from metadata": ["-m", "pose", "--shared-memory", "system"],
        "a model that states no inputs": ["-m", "table", "--shape", "output:300,6", "--input-data", "zero"],
    }


def run(command: list[str], work: Path) -> str:
    done = subprocess.run(command, cwd=work, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    if done.returncode:
        sys.exit(f"{' '.join(command)}\nended with status {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def check_perf_analyzer(tools: Path, address: str, work: Path) -> None:
    # perf_analyzer needs glibc 2.38, so it runs under the loader of a newer one.
    libraries = tools / "x86_64-conda-linux-gnu" / "sysroot" / "lib64"
    program = [
        *(str(libraries / "ld-linux-x86-64.so.2"), "--library-path", f"{libraries}:{tools / 'lib'}"),
        str(tools / "wheel" / "perf_analyzer" / "bin" / "perf_analyzer"),
    ]
    frames = work / "frames"
    frames.mkdir()
    with np.load(SAMPLE) as sample:
        sample["output"].astype(np.float32).tofile(frames / "output0")
    for number, (name, flags) in enumerate(perf_analyzer_cases(frames).items()):
        report = work / f"{number}.csv"
        bounds = ["--request-count", str(REQUESTS), "-f", str(report)]
        output = run([*program, "-i", "grpc", "-u", address, *flags, *bounds], work)
        [row] = csv.DictReader(report.read_text().splitlines())
        if f"Request count: {REQUESTS}" not in output or not float(row["Inferences/Second"]) > 0:
            sys.exit(f"perf_analyzer, {name}: it did not complete {REQUESTS} requests:\n{output}")
        if not float(row.get("Server Compute Infer", 0)) > 0:
            sys.exit(f"perf_analyzer, {name}: it got no times from the server:\n{output}")
        print(f"perf_analyzer, {name}: {REQUESTS} requests answered, with the server's own times")


def check_grpcurl(tools: Path, address: str, work: Path) -> None:
    def call(method: str, request: object) -> dict:
        command = [str(tools / "bin" / "grpcurl"), "-plaintext", "-d", json.dumps(request), address, method]
        return json.loads(run(command, work))

    data = base64.b64encode(np.float32(ROW).tobytes()).decode()
    raw = {"data_type": "DATA_TYPE_FLOAT32", "shape": [1, 1, 6], "data": data}
    native = call("boxsieve.v1.PostprocessService/Postprocess", {"model": "table", "inputs": [raw]})
    typed = {"name": "output", "datatype": "FP32", "shape": [1, 1, 6], "contents": {"fp32_contents": ROW}}
    request = {"model_name": "table", "inputs": [typed], "outputs": [{"name": "detection_boxes"}]}
    [padded] = call("inference.GRPCInferenceService/ModelInfer", request)["raw_output_contents"]
    for name, boxes in (("the native service", native["detections"]["boxes"]), ("ModelInfer", padded)):
        box = np.frombuffer(base64.b64decode(boxes), np.float32)[:4].tolist()
        if box != ROW[:4]:
            sys.exit(f"grpcurl, {name}: the box is {box}, not {ROW[:4]}")
        print(f"grpcurl through reflection, {name}: the right box")


def main() -> None:
    parser = argparse.ArgumentParser(description="Call a server with perf_analyzer and grpcurl.")
    parser.add_argument("tools", type=Path, help="the folder that the Makefile installs them in")
    tools = parser.parse_args().tools.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        (work / "models.toml").write_text(MODELS)
        with running_server("--shared-memory", "--config", work / "models.toml") as server:
            check_perf_analyzer(tools, server.address, work)
            check_grpcurl(tools, server.address, work)
    print("perf-analyzer-check passed")


if __name__ == "__main__":
    main()
