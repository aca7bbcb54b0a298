import os
import pty
import signal
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import boxsieve
from tests.processes import printed_by
from tests.servers import shared_server

# A background job inherits SIGINT as ignored.
AS_IN_A_TERMINAL = """
import signal
from boxsieve_client.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""
SMALL = "--input-size 128 --objects 3 --warm-up 0"


def test_a_closed_sweep_reports_each_stage_and_draws_a_chart(cli, address):
    flags = "--concurrency 1,3 --requests 31 --processes 2 --verify --json --chart out.svg --max-p99-ms 60000"
    report = cli("load --server", address, SMALL, flags).json()
    assert (report["inputs"], report["missed"]) == ({"output": "float32 [1, 84, 336]"}, [])
    assert [stage["concurrency"] for stage in report["stages"]] == [1, 3]
    for stage in report["stages"]:
        assert (stage["requests"], stage["answered"], stage["errors"]) == (31, 31, {})
        latency = stage["latency_ms"]
        assert 0 < stage["server_compute_ms"]["p50"] < latency["p50"] <= latency["p99.9"] <= latency["max"]
        assert 31 / stage["throughput"] == pytest.approx(stage["elapsed_s"], rel=0.01, abs=0.001)
    assert "3 in flight" in [element.text for element in ElementTree.parse("out.svg").iter()]


@pytest.mark.parametrize(
    "flags",
    [
        "--transport inline --rpc stream --streams 2 --model yolo",
        "--transport prefilter --rpc stream --head yolov8 --batch 2",
        "--transport shared_memory --head yolov8 --arrivals poisson",
    ],
)
def test_an_open_loop_verifies_the_users_own_tensors(cli, address, tensor, flags):
    output = np.load(tensor)["output"]
    np.save("three.npy", np.asfortranarray(np.concatenate([output, output / 2, output * 0]), ">f4"))
    command = (
        "load three.npy",
        tensor,
        "--rate 200 --requests 12 --warm-up 0 --verify --json --server",
        address,
    )
    report = cli(*command, flags).json()
    [stage] = report["stages"]
    assert (stage["rate"], stage["answered"], stage["errors"]) == (200, 12, {})
    assert report["frames"] == (3 if "--batch" in flags else 4)


def test_cuda_ipc_sends_frames_from_the_device():
    flags = f"--transport cuda_ipc --requests 4 --concurrency 2 --verify {SMALL} --max-error-rate 0".split()
    printed = printed_by(
        "-m", "boxsieve_client.cli", "load", "--server", shared_server("cuda").address, *flags
    )
    assert "on cuda:0" in printed
    assert "2 in flight 4 0 " in " ".join(printed.split())


def test_a_missed_objective_fails_the_run_and_still_reports(cli, address):
    result = cli("load --server", address, SMALL, "--requests 8 --max-p50-ms 0.001")
    assert result.status == 3
    assert "missed: 8 in flight: p50 latency is" in result.err
    assert "load requests errors good/s p50 p90 p99 p99.9 queue compute 8 in" in " ".join(result.out.split())


def test_verify_catches_one_bit_in_one_frame(cli, address, monkeypatch):
    postprocess, answers = boxsieve.postprocess, []

    def spoiling_the_second(*arguments, **keywords):
        answers.append(postprocess(*arguments, **keywords))
        if len(answers) == 2:
            answers[1].scores.view(np.int32)[0, 0] ^= 1
        return answers[-1]

    monkeypatch.setattr(boxsieve, "postprocess", spoiling_the_second)
    [stage] = cli("load --server", address, SMALL, "--requests 20 --verify --json").json(status=3)["stages"]
    assert stage["errors"] == {"WRONG_ANSWER": 5}
    assert stage["error_messages"] == {"WRONG_ANSWER": "frame 1 differs in scores"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--rate 5 --concurrency 2", "not both"),
        ("--rate 0", "--rate must be a number from"),
        ("--concurrency 1-4", "whole numbers separated by commas"),
        ("--duration 1 --requests 5", "pass one of them"),
        ("--duration nan", "--duration must be"),
        ("--streams 2", "needs --rpc stream"),
        ("--max-error-rate 5", "from 0 to 1"),
        ("--chart out.txt", "must end in .svg"),
        ("--transport post", "one of auto"),
        ("--score-threshold 0.1,0.2 --input-size 64", "--score-threshold"),
    ],
)
def test_bad_input_gets_one_line_before_any_load(cli, address, flags, message):
    assert message in cli("load --server", address, flags).refusal()


def test_a_terminal_shows_progress_and_ctrl_c_keeps_the_finished_stages(address):
    flags = f"load --server {address} {SMALL} --rate 20,0.01 --requests 20"
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, "-c", AS_IN_A_TERMINAL, *flags.split()],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "100"},
        start_new_session=True,
        text=True,
    )
    os.close(terminal)
    shown = b""
    try:
        while b"(2 of 2)" not in shown:
            shown += os.read(screen, 4096)
        os.killpg(process.pid, signal.SIGINT)
        printed, _ = process.communicate(timeout=30)
    finally:
        process.kill()
    shown += os.read(screen, 65536)
    os.close(screen)
    assert (process.returncode, b"0 errors" in shown, b"Traceback" in shown) == (130, True, False)
    assert "20/s 20 0 " in " ".join(printed.split())
