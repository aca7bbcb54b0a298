"""The reference is itself held to the peers' answers, so that agreeing with it means something."""

import pytest

from tests import conformance, real_tensors, reference, reference_ops


def test_there_are_256_vectors_for_ten_operators():
    assert (len(conformance.CASES), len(conformance.OPERATORS)) == (256, 10)


@pytest.mark.parametrize("operator", conformance.OPERATORS)
def test_reference_operators_give_the_peers_outputs(operator):
    for case in conformance.CASES:
        if case.operator == operator:
            conformance.check(reference_ops, case)


@pytest.mark.parametrize("setting", real_tensors.SETTINGS)
@pytest.mark.parametrize("model", real_tensors.MODELS, ids=str)
def test_reference_gives_each_models_own_detections(model, setting):
    real_tensors.check(reference.postprocess, model, setting)
