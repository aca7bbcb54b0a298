"""The input that masks are drawn from: prototypes, or a whole mask for each query."""

from collections.abc import Mapping

from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.checking import refuse_shape
from boxsieve.heads.fields import HeadFields
from boxsieve.heads.storage import quantised
from boxsieve.planning.plan import Draft, Signature, Tensor

_MAX_SIDE = 2**14


def read_masks(draft: Draft, head: HeadFields, name: str, signatures: Mapping[str, Signature]) -> None:
    """After the rows have been read."""
    tensor = quantised(head, Tensor(name, *signatures[name]))
    axes = (0, 3, 1, 2) if head.channels_last else (0, 1, 2, 3)
    shape = tuple(tensor.shape[axis] for axis in axes) if len(tensor.shape) == 4 else ()
    leading = draft.image_count, head.mask_count or draft.row_count
    if shape[:2] != leading or not all(0 < side <= _MAX_SIDE for side in shape[2:]):
        wanted = ("[{}, h, w, {}]" if head.channels_last else "[{}, {}, h, w]").format(*leading)
        raise refuse_shape(
            head, tensor, wanted, "check $mask_count and $channels_last" * bool(head.mask_count)
        )
    height, width = head.input_size or shape[2:]
    if abs(shape[2] * width - shape[3] * height) >= max(height, width):  # A side may be rounded to a cell.
        raise InvalidInput(
            f"is {height} x {width}, but {name} of {shape[2]} x {shape[3]} come from an input of other "
            "proportions",
            field="input_size",
            cure=f"set it as the model was run, for most ${{input_size=({4 * shape[2]}, {4 * shape[3]})}}",
        )
    summed = (shape[0], head.mask_count or 1, *shape[2:])
    draft.prototypes = tensor._replace(shape=summed, strides=tuple(tensor.strides[axis] for axis in axes))
    if draft.row_axes and not head.mask_count:
        draft.row_axes[name] = 1
