from threading import Barrier

import pytest

from starcast.model.runtime.thread_pool import ThreadPool


def test_map_preserves_order():
    assert ThreadPool(3).map(lambda number: -number, range(100)) == [-n for n in range(100)]


def test_available_count_is_one_while_all_threads_are_busy():
    inner_pool = ThreadPool(2)
    barrier = Barrier(2, timeout=30)

    def get_available_count(_item):
        barrier.wait()
        available_count = inner_pool.available_count
        barrier.wait()
        return available_count

    assert ThreadPool(2).map(get_available_count, "ab") == [1, 1]
    assert inner_pool.available_count == 2


def test_map_propagates_exception_and_stays_usable():
    pool = ThreadPool(2)
    for failing_item in range(4):
        with pytest.raises(ZeroDivisionError):
            pool.map(
                lambda number, failing_item=failing_item: 1 / (number - failing_item), range(4)
            )
    assert pool.map(str, range(3)) == ["0", "1", "2"]
