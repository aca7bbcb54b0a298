import random
from collections import Counter

import grpc
import pytest

from tests.fuzz.mutation import mutated
from tests.fuzz.seeds import seeds
from tests.fuzz.target import serve


@pytest.mark.parametrize("number", range(len(seeds())))
def test_a_changed_request_is_answered_or_refused_but_never_a_fault(number):
    good, draw = seeds()[number], random.Random(number)
    assert serve(good) is grpc.StatusCode.OK
    codes = Counter(serve(mutated(good, draw)) for _ in range(300))
    assert codes[grpc.StatusCode.OK] > 0
    assert codes[grpc.StatusCode.INVALID_ARGUMENT] > 0


def test_unknown_fields_may_come_out_of_the_splitter_in_another_order():
    assert (
        serve(bytes.fromhex("00 2d00000000 390000000000000020 2004 697828333b00000000"))
        is grpc.StatusCode.INVALID_ARGUMENT
    )
