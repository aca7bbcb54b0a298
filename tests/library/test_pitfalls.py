import pytest

from tests import pitfalls


@pytest.mark.parametrize("check", pitfalls.CHECKS)
def test_pitfall(postprocess, check):
    check(postprocess)


@pytest.mark.parametrize("check", pitfalls.CROWD_CHECKS)
def test_crowd(postprocess, device, check):
    check(postprocess, pitfalls.crowd_size(device))
