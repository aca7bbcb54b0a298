import pytest

import boxsieve
from tests import real_tensors, reference
from tests.compare import assert_identical


@pytest.mark.parametrize("setting", real_tensors.SETTINGS)
@pytest.mark.parametrize("model", real_tensors.MODELS, ids=str)
def test_each_models_own_detections(postprocess, model, setting):
    found = real_tensors.check(postprocess, model, setting)
    assert_identical(found, real_tensors.check(boxsieve.postprocess, model, setting))


@pytest.mark.parametrize("model", real_tensors.MODELS, ids=str)
def test_boxes_in_input_pixels(model):
    real_tensors.check(boxsieve.postprocess, model, "eval", in_photo=False)


def test_tied_faces_are_taken_in_row_order():
    model = real_tensors.BY_NAME["ssd_face_640x480"]
    call = model.inputs(), model.head, model.options("eval")
    assert_identical(boxsieve.postprocess(*call), reference.postprocess(*call))
