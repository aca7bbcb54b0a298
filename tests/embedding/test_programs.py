"""A saved program, run through boxsieve.h, gives the library's bits or a message."""

import json
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest

import boxsieve
from boxsieve import Head, InvalidInput
from boxsieve.planning.options import METHODS
from tests.compare import assert_identical, assert_same_bits
from tests.embedding.calling import Program, Refused, tensor_of, through_c
from tests.embedding.cases import CASES, case
from tests.fuzz import programs
from tests.library.problems import DTYPES, LAYOUTS, random_problem
from tests.real_tensors import BY_NAME, load

STORED = Path(__file__).parents[1] / "data" / "programs"
FRAME = load("yolov8n_640")["output"][1:2]
TEXT = boxsieve.saved_program(FRAME, "yolov8")


def check_twins(inputs, head, options=None, **more):
    expected = boxsieve.postprocess(inputs, head, options, **more)
    assert_identical(through_c(inputs, head, options, like=expected, **more), expected)
    return expected


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_type_and_option(layout):
    problems = [random_problem(layout, seed, dtype) for dtype in DTYPES for seed in range(6)]
    assert sum(problem.run(check_twins).counts.any() for problem in problems) > 18


@pytest.mark.parametrize("name", CASES)
def test_maps_and_dense_heads(name):
    inputs, head, sizes = case(name)
    assert check_twins(inputs, head, image_sizes=sizes).counts.all()


@pytest.mark.parametrize("method", METHODS)
def test_every_method(method):
    inputs, head, sizes = case("yunet")
    for overlap in ("iou", "ios", "diou"):
        check_twins(inputs, head, image_sizes=sizes, method=method, overlap=overlap, max_detections=None)


@pytest.mark.parametrize("name", sorted(path.stem for path in STORED.glob("*.json")))
def test_a_stored_program_still_gives_its_answer(name):
    text = (STORED / f"{name}.json").read_text()
    program = Program(text)
    with np.load(STORED / f"{name}.npz") as stored:
        inputs = [stored[f"input_{at}"] for at in range(len(json.loads(text)["inputs"]))]
        for field, found in vars(program.run(inputs, program.room(*stored["scores"].shape))).items():
            assert_same_bits(found, stored[field], field)


@pytest.mark.parametrize("shape", [(3, 8400), (2, 1000), (1, 1), (2, 0), (0, 8400)])
def test_the_batch_the_rows_the_strides_and_the_float_type_are_free(shape):
    options = {"max_per_class": 5, "score_threshold": 0.01}
    program = Program(boxsieve.saved_program(FRAME[..., :4], "yolov8", **options))
    frames = load("yolov8n_640")["output"][: shape[0], :, 8400 - shape[1] :]
    for each in (frames, np.asfortranarray(frames, "f2")[::-1, :, ::-1]):
        found = program.run([each], program.room(shape[0], 300))
        assert_identical(found, boxsieve.postprocess(each, "yolov8", **options))


@pytest.mark.parametrize("resize", ["letterbox", "top_left", "stretch"])
def test_photos_of_any_size_are_mapped_as_the_library_maps_them(resize):
    sizes = np.random.default_rng(0).integers(1, [[40], [3000], [65537]], (100, 3, 2)).reshape(-1, 2)
    rows = np.broadcast_to(np.float32([[100, 90, 500, 333, 0.9, 0]]), (len(sizes), 1, 6))
    check_twins(
        rows, Head("rows", input_size=(385, 640), resize=resize), image_sizes=sizes.tolist(), max_detections=1
    )


def test_any_one_output_may_be_asked_for_alone():
    model = BY_NAME["yolov8n_pose_320"]
    expected = boxsieve.postprocess(model.inputs(), model.head)
    program = Program(boxsieve.saved_program(model.inputs(), model.head))
    for name, room in program.room(2, 300).items():
        program.run([model.inputs()], {name: room})
        assert_same_bits(room, getattr(expected, name), name)


def test_threads_share_a_program_and_each_has_its_own_error():
    program, expected = Program(TEXT), boxsieve.postprocess(FRAME, "yolov8")

    def work(channel_count):
        for _ in range(20):
            assert_identical(program.run([FRAME], program.room(1, 300)), expected)
            with pytest.raises(Refused, match=rf"got \[1, {channel_count}, 8400\]"):
                program.run([FRAME[:, :channel_count]], program.room(1, 300))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def changed(path, value):
    form = json.loads(TEXT)
    *outer, last = (int(key) if key.isdecimal() else key for key in path.split("."))
    reduce(getitem, outer, form)[last] = value
    return json.dumps(form)


BAD_PROGRAMS = [
    ("", "not valid JSON"),
    (TEXT[:200], "not valid JSON at byte 201"),
    ("[" * 100_000 + "]" * 100_000, "must be an object, got a list of 1"),
    (" " * 2**22 + TEXT, "at most 4 MiB"),
    ("{}", 'lacks "boxsieve_program"'),
    (changed("boxsieve_program", 2), "has version 2, but this library reads up to 1"),
    (changed("rules.\x1b\u00e9", 1), r'rules has the unknown field "\\u001b\\u00e9"'),
    (changed("rules.method", "fuse"), r"rules\.method must be one of greedy, none"),
    (changed("rules.max_detections", -1), "must be a whole number from 0"),
    (changed("rules.least_iou", "nan"), "from -1 to 0.999"),
    (changed("rules.keypoint_count", 1), "keypoints must lie among the extras"),
    (changed("rules.box_format", "cxcywhr"), "must have an angle"),
    (changed("inputs.0.type", "int64"), "floats or of bytes"),
    (changed("views.boxes.0.columns", 3), "at least 4 columns"),
    (changed("views.boxes.0.input", 1), "from 0 to 0"),
    (changed("views.scores.0.start", [0, 5, 0]), "reads more of the input"),
    (changed("views.scores.0.row", [2, 2]), "reads more of the input"),
    (changed("views.boxes.0.column", [1, -1]), "reads more of the input"),
    (
        changed("views.scores.0", {"input": 0, "start": [0, 0, 0], "columns": 100_000}),
        "reads more of the input",
    ),
    (changed("rows", 8401), "reads more of the input"),
    (changed("images", 2), "reads more of the input"),
]


@pytest.mark.parametrize(("text", "pattern"), BAD_PROGRAMS, ids=range(len(BAD_PROGRAMS)))
def test_a_bad_program_is_refused(text, pattern):
    with pytest.raises(Refused, match=pattern):
        Program(text).run([FRAME], {"counts": np.zeros(1, "i4")})


def on_a_gpu(array):
    (tensor := tensor_of(array)).device_type = 2
    return tensor


COUNTS = {"counts": np.zeros(1, "i4")}
BAD_CALLS = [
    ([FRAME, FRAME], COUNTS, 'takes the input "output", but the number of inputs is 2'),
    ([FRAME.mT], COUNTS, r"must have the shape \[any, 84, any\], got \[1, 8400, 84\]"),
    ([FRAME[0]], COUNTS, r"must have the shape \[any, 84, any\]"),
    ([FRAME.view("i4")], COUNTS, "must be of a float type"),
    ([on_a_gpu(FRAME)], COUNTS, "must be on the CPU"),
    ([FRAME * 20], COUNTS, "image 0 contradicts the head .* lie far outside 0 to 1"),
    ([FRAME], {"count": np.zeros(1, "i4")}, "must be named one of counts, valid_counts"),
    ([FRAME], {"counts": np.zeros(1, "i8")}, "counts must be int32"),
    ([FRAME], {"boxes": np.zeros((1, 9, 5), "f4")}, r"boxes must have the shape \[1, 9, 4\]"),
    (
        [FRAME],
        {"boxes": np.zeros((1, 9, 4), "f4"), "scores": np.zeros((1, 8), "f4")},
        r"\[1, 9\], got \[1, 8\]",
    ),
    ([FRAME], {"scores": np.zeros((1, 18), "f4")[:, ::2]}, "must be compact"),
    ([FRAME], {"scores": np.zeros((1, 4), "f4")}, "keeps 5 detections, but the outputs have room for 4"),
]


@pytest.mark.parametrize(("inputs", "outputs", "pattern"), BAD_CALLS, ids=range(len(BAD_CALLS)))
def test_a_bad_call_is_refused(inputs, outputs, pattern):
    with pytest.raises(Refused, match=pattern):
        Program(TEXT).run(inputs, outputs)


@pytest.mark.parametrize(
    ("row_count", "sizes", "pattern"),
    [
        (2100, [(9, 9)], r"makes one of \[8400, .* have 2100"),
        (8400, [(0, 9)], r"got \[0, 9\]"),
        (8400, [(9, 9)] * 2, r"\[1, 2\]"),
    ],
)
def test_photos_that_cannot_be_mapped_are_refused(row_count, sizes, pattern):
    program = Program(boxsieve.saved_program(FRAME, Head("yolov8", input_size=(640, 640)), image_sizes=True))
    with pytest.raises(Refused, match=pattern):
        program.run([FRAME[..., :row_count], np.int32(sizes)], COUNTS)


def test_what_cannot_be_saved_is_refused():
    with pytest.raises(InvalidInput, match="the resize cannot be undone"):
        boxsieve.saved_program(FRAME, "yolov8", image_sizes=True)
    with pytest.raises(InvalidInput, match="image_sizes must be"):
        boxsieve.saved_program(FRAME, "yolov8", image_sizes=[(480, 640)])


def test_a_changed_program_runs_or_is_refused():
    draw = random.Random(0)
    ends = Counter(programs.run(programs.mutated(seed, draw)) for seed in programs.seeds() for _ in range(60))
    assert min(ends[end] for end in ("unread", "unfit", "ran")) > 20


def test_a_negative_row_count_reads_no_row():
    scores = np.float32([[77] * 128 + [0.9] * 4])[:, 128:]  # What lies before them would be taken for logits.
    inputs = [np.full((1, 4, 4), 0.5, "f4"), np.zeros((1, 4), "f4"), scores, np.float32([4])]
    form = json.loads(boxsieve.saved_program(inputs, "tflite"))
    form["inputs"][3]["type"] = "int8"
    program = Program(json.dumps(form))
    assert program.run([*inputs[:3], np.int8([-128])], program.room(1, 300)).counts == [0]
