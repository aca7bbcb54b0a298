"""The conformance vectors, and their check against anything that has the ten operators as attributes."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from tests.compare import as_outputs

DIRECTORY = Path(__file__).parent / "data" / "conformance"
OPERATORS = tuple(sorted(path.stem for path in DIRECTORY.glob("*.json")))


@cache
def _stored(operator):
    with np.load(DIRECTORY / f"{operator}.npz") as stored:
        return dict(stored)


@dataclass(frozen=True)
class Case:
    operator: str
    name: str
    inputs: dict
    params: dict
    outputs: list

    def __str__(self):
        return f"{self.operator}-{self.name}"

    def arrays(self):
        """The inputs by argument name, and the peer's outputs. They are the caller's own."""
        stored = _stored(self.operator)
        inputs = {name: stored[key].copy("K") for name, key in self.inputs.items()}
        return inputs, [stored[key].copy() for key in self.outputs]


CASES = tuple(
    Case(operator, **case)
    for operator in OPERATORS
    for case in json.loads((DIRECTORY / f"{operator}.json").read_text())
)


def cases_of(operator):
    return [case for case in CASES if case.operator == operator]


def check(ops, case, **keywords):
    """Run one case through `ops`, adding `keywords` to the call, and compare with the peer's outputs."""
    inputs, expected = case.arrays()
    result = getattr(ops, case.operator)(**inputs, **case.params, **keywords)
    assert isinstance(result, tuple) == (len(expected) > 1), "only several outputs come as a tuple"
    for position, pair in enumerate(zip(as_outputs(result), expected, strict=True)):
        rtol = 1e-5 if (case.operator, position) == ("soft_nms", 1) else None
        if rtol:
            np.testing.assert_allclose(*pair, rtol=rtol, atol=0, err_msg=f"{case}: scores", strict=True)
        else:
            np.testing.assert_array_equal(*pair, err_msg=f"{case}: output {position}", strict=True)
