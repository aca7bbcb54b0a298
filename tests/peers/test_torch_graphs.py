"""`boxsieve.torch` in eager mode, compiled, exported and traced."""

import io

import numpy as np
import pytest
import torch
import torchvision
from torch.fx.experimental.proxy_tensor import make_fx

import boxsieve
import boxsieve.torch
from boxsieve import Head, InvalidInput
from boxsieve.torch import calls
from tests import raw_maps, real_tensors
from tests.compare import assert_identical, assert_same_image
from tests.library import problems, scenes
from tests.reference_masks import real_segmentation

FRAMES = torch.tensor(real_tensors.load("yolov8n_640")["output"])
HEAD = Head("yolov8", input_size=(640, 640), class_names="coco")


def on_host(found):
    assert {type(each) for each in (found.counts, found.boxes, found.keypoints, found.truncated)} == {
        torch.Tensor
    }
    return found.map_arrays(lambda tensor: tensor.numpy(force=True))


def scene(count):
    return *map(torch.tensor, scenes.large_scene(scenes.piles, count)), torch.arange(count) % 3


class Detector(torch.nn.Module):
    def __init__(self, head=HEAD, **options):
        super().__init__()
        self.head, self.options, self.gain = head, options, torch.nn.Parameter(torch.ones(()))

    def forward(self, frames):
        return boxsieve.torch.postprocess(frames * self.gain, self.head, **self.options)

    def check(self, found, frames):
        assert_identical(on_host(found), boxsieve.postprocess(frames.cpu(), self.head, **self.options))


@pytest.fixture(autouse=True)
def forget_compilations():
    torch.compiler.reset()


@pytest.mark.parametrize("layout", problems.LAYOUTS)
def test_eager_calls_give_the_librarys_answer(place, layout):
    for seed in range(6):
        problem = problems.random_problem(layout, seed, ("float32", "float16", "int8")[seed % 3])
        expected = problem.run(boxsieve.postprocess)
        problem.inputs = torch.utils._pytree.tree_map(
            lambda array: torch.tensor(array, device=place), problem.inputs
        )
        found = problem.run(boxsieve.torch.postprocess)
        assert found.boxes.device.type == place
        assert_identical(on_host(found), expected)


def test_masks_in_eager_mode(place):
    inputs, head, sizes = real_segmentation()
    tensors = [torch.tensor(array, device=place) for array in inputs.values()]
    found = boxsieve.torch.postprocess(tensors, head, image_sizes=torch.tensor(sizes))
    assert torch.utils._pytree.tree_map(torch.clone, found).masks is found.masks
    assert [len(found[0][:1].masks[torch.tensor([wanted])]) for wanted in (True, False)] == [1, 0]
    assert_same_image(on_host(found)[0], boxsieve.postprocess(inputs, head, image_sizes=sizes)[0])


@pytest.mark.parametrize("options", [{}, {"max_detections": None}])
def test_the_operators_pass_torchs_own_checks(place, options):
    maps = [torch.tensor(each, device=place) for each in raw_maps.yolov8_maps(np.random.default_rng(0), 80)]
    for tensors, head, sides in (
        ([FRAMES.to(place)], HEAD, [480, 640] * 3),
        (maps, Head("yolov8_raw", input_size=raw_maps.SIZE), None),
    ):
        description = calls.describe(head, None, options, list("abc"[: len(tensors)]))
        torch.library.opcheck(torch.ops.boxsieve.postprocess, (tensors, description, sides))
    boxes, scores, groups = (each.to(place) for each in scene(200))
    for idxs in (None, groups):
        torch.library.opcheck(torch.ops.boxsieve.nms, (boxes, scores, idxs, 0.5))


@pytest.mark.parametrize(
    "model",
    [
        Detector("yolov8", score_threshold=0.5, classes=[0, 5], max_detections=None),
        Detector(image_sizes=[(480, 640)], score_threshold=-np.inf, max_candidates=99),
        Detector(Head("yolov8", class_names={41: "cup"}), options=boxsieve.Options(iou_threshold=0.7)),
    ],
)
def test_a_model_compiles_as_one_graph(model):
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for frames in FRAMES.split(1):
        model.check(compiled(frames), frames)
    assert compiled(FRAMES[:1])[0].names == model(FRAMES[:1])[0].names


def test_bfloat16_compiles_and_exports():
    model, frames = Detector().bfloat16(), FRAMES[:1].bfloat16()
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for graph in (compiled, torch.export.export(model, (frames,)).module()):
        model.check(graph(frames), frames.float())


def test_a_compiled_model_follows_its_options_and_its_shapes():
    model = Detector()
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for threshold, frames in ((0.25, FRAMES), (0.5, FRAMES[:2]), (0.75, FRAMES[..., :5000]), (0.1, FRAMES)):
        model.options["score_threshold"] = threshold
        model.check(compiled(frames), frames)


def test_the_default_compiler(place):
    model, frames = Detector().to(place), FRAMES.to(place)
    model.check(torch.compile(model, fullgraph=True)(frames), frames)


@pytest.mark.parametrize("strict", [False, True])
def test_a_model_exports_with_a_free_batch_and_loads_again(strict):
    model, file = Detector(), io.BytesIO()
    free = {"frames": {0: torch.export.Dim("images"), 2: torch.export.Dim("rows")}}
    torch.export.save(
        torch.export.export(model, (FRAMES[:2].clone(),), dynamic_shapes=free, strict=strict), file
    )
    found = torch.export.load(file).module()(FRAMES[..., :7000])
    model.check(found, FRAMES[..., :7000])
    assert found.class_names == HEAD.class_names


class Picking(torch.nn.Module):
    def forward(self, boxes, scores, groups):
        return boxes[boxsieve.torch.batched_nms(boxes, scores, groups, 0.5)], boxsieve.torch.nms(
            boxes, scores, 0.3
        )


@pytest.mark.parametrize(
    "convert",
    [
        lambda model, example: torch.compile(model, fullgraph=True, backend="aot_eager"),
        lambda model, example: torch.export.export(model, example).module(),
        torch.jit.trace,
    ],
    ids=["compiled", "exported", "traced"],
)
def test_suppression_in_a_graph_is_right_on_new_input(convert):
    boxes, scores, groups = scene(200)
    converted = convert(Picking(), (boxes * 0, scores, groups))
    scores = torch.rand(200, generator=torch.Generator().manual_seed(0))
    picked, kept = converted(boxes, scores, groups)
    assert torch.equal(picked, boxes[torchvision.ops.batched_nms(boxes, scores, groups, 0.5)])
    assert torch.equal(kept, torchvision.ops.nms(boxes, scores, 0.3))


def test_a_traced_postprocess_is_right_on_new_input():
    traced = torch.jit.trace(lambda frames: boxsieve.torch.postprocess(frames, HEAD).boxes, FRAMES[:1])
    np.testing.assert_array_equal(traced(FRAMES[2:]), boxsieve.postprocess(FRAMES[2:], HEAD).boxes)


@pytest.mark.parametrize("trace", [torch.jit.trace, lambda call, example: make_fx(call)(*example)])
def test_the_plain_operators_refuse_to_be_traced(trace):
    with pytest.raises(InvalidInput, match=r"boxsieve\.torch"):
        trace(lambda boxes, scores, groups: boxsieve.ops.batched_nms(boxes, scores, groups, 0.5), scene(50))


def test_the_plain_operators_still_work_between_compiled_graphs():
    compiled = torch.compile(lambda boxes, scores: boxsieve.ops.nms(boxes * 2, scores, 0.5), backend="eager")
    for count in (50, 60):
        boxes, scores, _ = scene(count)
        assert compiled(boxes, scores).tolist() == boxsieve.ops.nms(boxes, scores, 0.5).tolist()


def test_the_plain_call_takes_torchs_device_and_a_list_with_gradients(place):
    frames = FRAMES.to(place).clone().requires_grad_()
    expected = boxsieve.postprocess(FRAMES.numpy(force=True), "yolov8")
    for inputs in ([frames], list(frames)) if place == "cpu" else ([frames],):
        assert_identical(boxsieve.postprocess(inputs, "yolov8", device=frames.device), expected)


@pytest.mark.parametrize("place", ["cuda"], indirect=True)
def test_a_model_and_its_post_processing_replay_as_one_cuda_graph(place):
    model, frames, graph = Detector().to(place), FRAMES[:1].to(place), torch.cuda.CUDAGraph()
    with torch.no_grad():
        model(frames)
        with torch.cuda.graph(graph):
            found = model(frames)
    frames.copy_(FRAMES[2:])
    graph.replay()
    model.check(found, frames)
