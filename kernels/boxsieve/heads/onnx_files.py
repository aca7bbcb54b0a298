"""What an ONNX file declares: the shapes of its image and outputs, and its metadata."""

import ast
import os
from typing import Any, NamedTuple

from boxsieve.basics import checks
from boxsieve.basics.errors import InvalidInput

Shape = tuple[int, ...]
"""With 0 where a size is dynamic."""

_CENTERFACE_PLACEHOLDER = (10, 3, 32, 32)  # Its published file declares this, but is run at other sizes.


class Export(NamedTuple):
    path: str
    image: Shape
    outputs: dict[str, Shape]
    metadata: dict[str, str]

    @property
    def channels_last(self) -> bool:
        return self.image[3:] in ((1,), (3,))

    @property
    def input_size(self) -> Shape | None:
        size = self.image[1:3] if self.channels_last else self.image[2:]
        return size if size and all(size) and self.image != _CENTERFACE_PLACEHOLDER else None

    def of_rank(self, rank: int) -> list[Shape]:
        return [shape for shape in self.outputs.values() if len(shape) == rank]

    def literal(self, key: str, *kinds: type) -> Any:
        """A metadata entry that is written as a Python value, or None."""
        try:
            value = ast.literal_eval(self.metadata.get(key, "None"))
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            value = self.metadata[key]
        if value is None or isinstance(value, kinds):
            return value
        raise checks.refuse(f"the metadata {key} of {self.path}", f"a {kinds[0].__name__}", value)


def load_model(path: str | os.PathLike[str], with_weights: bool) -> Any:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        return onnx.load(path, "protobuf", load_external_data=with_weights)
    except (OSError, DecodeError, onnx.checker.ValidationError) as error:
        raise InvalidInput(f"{os.fspath(path)} cannot be read as an ONNX model: {error}") from None


def shape_of(value: Any) -> Shape:
    """Empty where even the rank is open."""
    return tuple(max(axis.dim_value, 0) for axis in value.type.tensor_type.shape.dim)


def read_export(path: str | os.PathLike[str]) -> Export:
    model = load_model(path, with_weights=False)
    image = next((shape for shape in map(shape_of, model.graph.input) if len(shape) == 4), ())
    outputs = {value.name: shape_of(value) for value in model.graph.output}
    return Export(os.fspath(path), image, outputs, {each.key: each.value for each in model.metadata_props})
