"""torchvision's two operators take and return torch tensors."""

import numpy as np
import pytest
import torch

import boxsieve.ops
from tests import reference_ops
from tests.library import scenes

BOXES, SCORES = scenes.large_scene(scenes.piles, 300)
GROUPS = np.arange(300) % 3


def assert_tensor(result, expected, place):
    assert isinstance(result, torch.Tensor)
    assert (result.dtype, result.device.type, result.tolist()) == (torch.int64, place, expected.tolist())


@pytest.mark.parametrize("count", [300, 0])
def test_tensors_in_and_out(ops, device, place, count):
    if (place, device) == ("cuda", "cpu"):
        pytest.skip("device input is never copied to the host")
    arrays = BOXES[:count], SCORES[:count], GROUPS[:count]
    tensors = [torch.tensor(array, device=place) for array in arrays]
    assert_tensor(ops.nms(*tensors[:2], 0.5), reference_ops.nms(*arrays[:2], 0.5), place)
    assert_tensor(ops.batched_nms(*tensors, 0.5), reference_ops.batched_nms(*arrays, 0.5), place)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_columns_of_a_tensor_that_requires_grad(place, dtype):
    rows = torch.tensor(np.column_stack([BOXES / 16, SCORES]), device=place, dtype=getattr(torch, dtype))
    widened = rows.float().cpu().numpy()
    rows.requires_grad_()
    expected = reference_ops.nms(widened[:, :4], widened[:, 4], 0.5)
    assert_tensor(boxsieve.ops.nms(rows[:, :4], rows[:, 4], 0.5), expected, place)


@pytest.mark.parametrize("dtype", ["int32", "uint8", "float32"])
def test_groups_of_other_types_as_torchvision_accepts(place, dtype):
    boxes, scores, groups = (torch.tensor(array, device=place) for array in (BOXES, SCORES, GROUPS))
    kept = boxsieve.ops.batched_nms(boxes, scores, groups.to(getattr(torch, dtype)), 0.5)
    assert_tensor(kept, reference_ops.batched_nms(BOXES, SCORES, GROUPS, 0.5), place)
