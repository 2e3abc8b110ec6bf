"""The oracle itself, on cases worked out by hand."""

import numpy as np
import pytest

import oracle

NAN = float("nan")


@pytest.mark.parametrize(
    ("element", "op", "inputs", "expected"),
    [
        ("float32", "sum", [2**24, 1, 1, 1], 2**24 + 2),  # from left to right it would be 2**24
        ("float32", "sum", [1, 1, 2**24], 2**24 + 2),
        ("float32", "sum", [-0.0, -0.0], -0.0),
        ("float32", "min", [0.0, -0.0], -0.0),
        ("float32", "max", [-0.0, 0.0, -0.0], 0.0),
        ("float64", "max", [1, -NAN], NAN),
        ("float16", "sum", [2048, 1, 1], 2050),
        ("float16", "avg", [60000, 60000], 60000),
        ("bfloat16", "sum", [0x4380, 0x3F80], 0x4380),  # 256 + 1 is a tie, and goes down to even
        ("bfloat16", "sum", [0x4381, 0x3F80], 0x4382),  # 258 + 1 goes up
        ("int8", "avg", [100, 101], -27),  # the sum wraps to -55
        ("uint64", "avg", [2**64 - 2, 1], 2**63 - 1),
        ("bool", "sum", [1, 1, 0], 1),
        ("bool", "product", [1, 1, 0], 0),
    ],
)
def test_fold(element, op, inputs, expected):
    storage = oracle.storage(element)
    result = oracle.fold([np.array([value], storage) for value in inputs], op, element)
    assert result.tobytes() == np.array([expected], storage).tobytes()
