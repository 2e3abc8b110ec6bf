import numpy as np
import pytest

import sumbox
from forks import run


def test_every_collective(box):
    def rank_main(rank, size):
        with sumbox.Group(key="every") as group:
            assert (group.rank, group.size) == (rank, size)
            table = np.full((4, 3), rank + 1, np.float16)
            group.all_reduce(table[:, 0])
            group.reduce(table[:, 1], "max", root=0)
            group.broadcast(table[:, 2], root=1)
            assert table.tolist() == [[6, rank + 1 if rank else 3, 2]] * 4
            assert group.all_gather(rank).tolist() == [0, 1, 2]
            rows = np.arange(6.0).reshape(3, 2)
            assert group.reduce_scatter(rows + rank, "avg").tolist() == (rows[rank] + 1).tolist()
            assert group.all_reduce(np.array([255], ">i4")).tolist() == [765]
            assert group.all_reduce(np.array(rank == 1)).item() is True
            assert group.all_reduce(np.zeros((1, 0, 2))).shape == (1, 0, 2)
            frozen = np.frombuffer(b"ab", np.uint8)
            assert bytes(group.broadcast(frozen if rank == 0 else np.zeros(2, np.uint8))) == b"ab"
            group.barrier()

    assert run(box, rank_main) == [None] * 3


def test_bad_input_is_named_and_harms_nothing(box):
    def rank_main(rank, size):
        with pytest.raises(sumbox.SumboxError, match="no rank -1 of 2"):
            sumbox.Group(rank=-1, size=2)
        with pytest.raises(sumbox.SumboxError, match="token") as caught:
            sumbox.Group(token="not the token of this tenant", rank=0, size=2, key="two")
        assert caught.value.status == sumbox.Status.REFUSED
        with sumbox.Group(key="bad") as group:
            mistakes = {
                "complex128": lambda: group.all_reduce(np.ones(1, complex)),
                "writable": lambda: group.all_reduce([1.0]),
                "'mean'": lambda: group.all_reduce(np.ones(1), "mean"),
                "bool has no avg": lambda: group.all_reduce(np.ones(1, bool), "avg"),
                "root -1": lambda: group.broadcast(np.ones(1), root=-1),
                "first axis": lambda: group.reduce_scatter(np.ones(2)),
            }
            for text, mistake in mistakes.items():
                with pytest.raises(sumbox.SumboxError, match=text):
                    mistake()
            group.barrier()
        with pytest.raises(sumbox.SumboxError, match="closed"):
            group.barrier()

    assert run(box, rank_main, 1) == [None]


def test_an_exception_on_one_rank_reaches_the_others(box):
    def rank_main(rank, size):
        def work():
            with sumbox.Group(key="exception") as group:
                group.all_reduce(np.array([1 / rank]))

        with pytest.raises((ZeroDivisionError, sumbox.SumboxError)) as caught:
            work()
        return str(caught.value)

    assert "ZeroDivisionError" in run(box, rank_main, 2)[1]
