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


def read_export(path: str | os.PathLike[str]) -> Export:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load(path, "protobuf", load_external_data=False)
    except (OSError, DecodeError) as error:
        raise InvalidInput(f"{os.fspath(path)} cannot be read as an ONNX model: {error}") from None
    inputs, outputs = (
        {value.name: tuple(axis.dim_value for axis in value.type.tensor_type.shape.dim) for value in values}
        for values in (model.graph.input, model.graph.output)
    )
    image = next((shape for shape in inputs.values() if len(shape) == 4), ())
    return Export(os.fspath(path), image, outputs, {each.key: each.value for each in model.metadata_props})
