"""A pytest plugin for `make gpu-check`: a test file that imports a peer too large for the kit is skipped."""

import re

import pytest

PEERS = ("cv2", "ensemble_boxes", "onnx", "onnxruntime", "sahi", "supervision")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if report.failed and (
        absent := re.search(rf"No module named '({'|'.join(PEERS)})'", report.longreprtext)
    ):
        report.outcome, report.longrepr = "skipped", (str(collector.path), 1, f"needs {absent[1]}")
    return report
