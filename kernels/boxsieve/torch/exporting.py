"""What the operators become under `torch.onnx.export`, with either of its exporters."""

import math
import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import torch
from torch import Tensor

from boxsieve.basics import checks
from boxsieve.heads.head import Head
from boxsieve.heads.naming import named_outputs
from boxsieve.planning.allocation import result_layout
from boxsieve.planning.options import Options
from boxsieve.postprocessing.saving import IMAGE_SIZES, program_text
from boxsieve.results.detections import Detections
from boxsieve.torch import calls


def is_underway() -> bool:
    """The first two are much quicker to ask."""
    return bool((torch.compiler.is_compiling() or torch.jit.is_tracing()) and torch.onnx.is_in_onnx_export())


def _reading_sizes() -> AbstractContextManager[None]:
    """A trace warns that a size which is read becomes a constant. These do not reach the graph."""
    return warnings.catch_warnings(action="ignore", category=torch.jit.TracerWarning)


class _Node(NamedTuple):
    """An ONNX operator, as "domain::Name" unless it is a standard one. A size of None is not known yet."""

    name: str
    attributes: Mapping[str, str]
    dtypes: Sequence[Any]
    shapes: Sequence[Sequence[Any]]

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        if torch.jit.is_tracing():
            with _reading_sizes():
                example = [[1 if size is None else int(size) for size in shape] for shape in self.shapes]
            return list(_Traced.apply(self, example, *inputs))
        # This gives torch a symbol for a size. Nothing may compute with it, since it is not that size.
        shapes = [
            [inputs[0].isnan().sum().item() if size is None else size for size in shape]
            for shape in self.shapes
        ]
        version = 1 if "::" in self.name else None
        outputs: Sequence[Tensor] = torch.onnx.ops.symbolic_multi_out(
            self.name, inputs, dict(self.attributes), dtypes=self.dtypes, shapes=shapes, version=version
        )
        return outputs


class _Traced(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(_: Any, node: _Node, example: list[list[int]], *inputs: Tensor) -> tuple[Tensor, ...]:
        pairs = zip(node.dtypes, example, strict=True)
        return tuple(inputs[0].new_zeros(shape, dtype=dtype) for dtype, shape in pairs)

    @staticmethod
    def symbolic(graph: Any, node: _Node, _: object, *inputs: Any) -> Any:
        attributes = {f"{name}_s": text for name, text in node.attributes.items()}
        outputs = graph.op(node.name, *inputs, outputs=len(node.shapes), **attributes)
        for output, dtype, shape in zip(
            outputs if len(node.shapes) > 1 else [outputs], node.dtypes, node.shapes, strict=True
        ):
            sizes = [size if isinstance(size, int) else None for size in shape]
            output.setType(inputs[0].type().with_dtype(dtype).with_sizes(sizes))
        return outputs


def postprocess(inputs: Any, head: Head, options: Options, image_sizes: Any) -> Detections:
    """As the operator that `boxsieve.onnx.append` adds."""
    if options.max_detections is None:
        cure = "set one, or export the model without this call and use boxsieve.onnx.append"
        raise checks.refuse("max_detections", "a number in torch.onnx.export", None, cure)
    tensors = {name: calls.detached(name, value) for name, value in named_outputs(inputs, head).items()}
    with _reading_sizes():
        arrays = {name: calls.stand_in(tensor) for name, tensor in tensors.items()}
    text, names, plan = program_text(arrays, head, options, image_sizes is not None)
    read = [tensors[name] for name in names]
    batch = next((each.shape[0] for each in read if each.ndim > 2), 1)
    if isinstance(image_sizes, Tensor):
        read.append(image_sizes.int())
    elif image_sizes is not None:
        read.append(torch.tensor(checks.each(IMAGE_SIZES, image_sizes, checks.size), dtype=torch.int32))

    fields = result_layout(plan.outputs, 1, options.max_detections).placements
    dtypes = [getattr(torch, each.dtype.name) for each in fields]
    node = _Node(
        "boxsieve::Postprocess", {"program": text}, dtypes, [[batch, *each.shape[1:]] for each in fields]
    )
    outputs = {each.name: value for each, value in zip(fields, node(*read), strict=True)}
    return Detections(**outputs, class_names=head.class_names)


_SUPPRESS = _Node("NonMaxSuppression", {}, [torch.int64], [[None, 3]])


def standard_nms(boxes: Tensor, scores: Tensor, idxs: Tensor | None, iou_threshold: float) -> Tensor:
    """`nms` or `batched_nms`, around ONNX's NonMaxSuppression and with its differences made up for."""
    if not iou_threshold >= 0:
        raise checks.refuse("iou_threshold", "at least 0 in an ONNX model", iou_threshold)
    boxes, scores = boxes.float(), scores.float()
    # It drops a score of -inf, and cannot rank NaN.
    least = torch.finfo(torch.float32).min
    scores = torch.where(scores.isnan(), math.inf, torch.where(scores < least, least, scores))
    offered = torch.where((boxes * 0).sum(1) == 0, scores, -math.inf)[None]
    # It would turn an inside-out box round, where ours overlaps nothing.
    is_solid = (boxes[:, 2:3] > boxes[:, 0:1]) & (boxes[:, 3:4] > boxes[:, 1:2])
    boxes = torch.where(is_solid, boxes, 0.0)
    if idxs is not None:  # Each group is a class. Shifting groups apart would round their coordinates.
        groups = idxs.float() if idxs.is_floating_point() else idxs.long()
        offered = torch.where(groups.unique()[:, None] == groups, offered, -math.inf)

    limit, thresholds = torch.tensor([sys.maxsize]), torch.tensor([min(iou_threshold, 1.0), -math.inf])
    (picks,) = _SUPPRESS(boxes[None], offered[None], limit, thresholds[:1], thresholds[1:])
    rows = picks[:, 2]
    kept = torch.zeros_like(scores).index_put((rows,), torch.tensor(1.0)).nonzero()[:, 0]
    return kept[scores[kept].argsort(descending=True)]
