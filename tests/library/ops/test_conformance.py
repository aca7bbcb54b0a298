import inspect

import pytest

import boxsieve.ops
from tests import conformance, reference_ops
from tests.compare import as_outputs, assert_same_outputs


@pytest.mark.parametrize("operator", conformance.OPERATORS)
def test_the_peers_output(ops, operator):
    for case in conformance.cases_of(operator):
        conformance.check(ops, case)


@pytest.mark.parametrize("operator", conformance.OPERATORS)
def test_the_peers_signature_with_a_keyword_device(operator):
    *ours, device = inspect.signature(getattr(boxsieve.ops, operator)).parameters.values()
    theirs = inspect.signature(getattr(reference_ops, operator)).parameters.values()
    assert [(one.name, one.kind, one.default) for one in ours] == [
        (one.name, one.kind, one.default) for one in theirs
    ]
    assert (device.name, device.kind, device.default) == ("device", device.KEYWORD_ONLY, None)


def test_exactly_the_ten_operators_are_public():
    assert sorted(boxsieve.ops.__all__) == sorted(conformance.OPERATORS)


@pytest.mark.parametrize("operator", conformance.OPERATORS)
def test_device_input_gives_the_same_bits_on_the_device(cupy, operator):
    function = getattr(boxsieve.ops, operator)
    for case in conformance.cases_of(operator)[::5]:
        inputs, _ = case.arrays()
        on_device = {name: cupy.asarray(array) for name, array in inputs.items()}
        result = function(**on_device, **case.params)
        assert all(
            isinstance(one, cupy.ndarray) for one in (result if isinstance(result, tuple) else [result])
        )
        assert_same_outputs(result, function(**inputs, **case.params))
        assert_same_outputs(tuple(on_device.values()), tuple(inputs.values()))


@pytest.mark.parametrize("operator", conformance.OPERATORS)
def test_an_output_is_the_callers_own(ops, operator):
    """It is neither the input nor a workspace that the next call overwrites."""
    results = []
    for case in conformance.cases_of(operator)[::4]:
        inputs, _ = case.arrays()
        outputs = as_outputs(getattr(ops, operator)(**inputs, **case.params))
        results.append((tuple(outputs), tuple(output.copy() for output in outputs)))
        for array in inputs.values():
            array[...] = 1
    for outputs, copies in results:
        assert_same_outputs(outputs, copies)
