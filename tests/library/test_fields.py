"""Everything that must restate the table of result fields agrees with it."""

import ctypes
import dataclasses
import subprocess
from pathlib import Path

import numpy as np
import pytest

from boxsieve import Detections, ImageDetections
from boxsieve.planning.job import Job, Map, Results, View
from boxsieve.planning.masks import MaskJob
from boxsieve.results import geometry
from boxsieve.results.fields import FIELDS, PER_DETECTION, PER_IMAGE, Sizes
from boxsieve_protos.v1 import postprocess_pb2 as pb

NAMES = {field.name for field in FIELDS}


def required(cls):
    return {field.name for field in dataclasses.fields(cls) if field.default is dataclasses.MISSING}


def test_the_result_classes_have_the_tables_fields():
    assert required(Detections) == NAMES
    singulars = {field.singular for field in PER_IMAGE if field.singular}
    assert required(ImageDetections) == {field.name for field in PER_DETECTION} | singulars


def test_the_job_and_the_message_have_the_tables_fields():
    assert NAMES - {name for name, _ in Results._fields_} == set()
    assert (NAMES | set(Sizes._fields)) - set(pb.Detections.DESCRIPTOR.fields_by_name) == set()


def test_python_lays_the_structs_out_as_the_compiler_does():
    claims = ['#include "masks.h"']
    for struct in (View, Map, Results, Job, MaskJob):
        name = struct.__name__
        claims.append(f"static_assert(sizeof({name}) == {ctypes.sizeof(struct)});")
        for field, _ in struct._fields_:
            claims.append(
                f"static_assert(__builtin_offsetof({name}, {field}) == {getattr(struct, field).offset});"
            )
    headers = Path(__file__).parents[2] / "kernels/boxsieve/native/common"
    command = ["g++", "-std=c++20", "-fsyntax-only", f"-I{headers}", "-xc++", "-"]
    subprocess.run(command, input="\n".join(claims), text=True, check=True)


@pytest.mark.parametrize("box", [[10, 20, 40, 80], [25, 50, 30, 60, 0], [25, 50, 60, 30, np.pi / 2]])
def test_one_rectangle_has_the_same_corners_and_hull_however_it_is_written(box):
    boxes = np.float32([box])
    np.testing.assert_allclose(geometry.hulls(boxes), [[10, 20, 40, 80]], atol=1e-4)
    corners = geometry.corners(boxes)[0].round()
    assert sorted(corners.tolist()) == [[10, 20], [10, 80], [40, 20], [40, 80]]
    assert ((corners != np.roll(corners, 1, axis=0)).sum(axis=1) == 1).all()  # No side is a diagonal.
