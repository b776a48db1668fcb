"""Distributes work over the calling thread and worker threads, while CPUs are idle."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import get_ident

_busy_thread_ids: set[int] = set()  # The threads that are inside any `ThreadPool.map`.

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_busy_thread_ids.clear)


class ThreadPool:
    """`thread_count` includes the calling thread. The worker threads start on first use."""

    def __init__(self, thread_count: int) -> None:
        self.thread_count = thread_count
        self._executors_by_pid: dict[int, ThreadPoolExecutor] = {}

    @property
    def available_count(self) -> int:
        """The number of threads that the caller may use now, including its own.

        Once every CPU is busy, smaller work items only add the cost of waking threads.
        """
        other_busy_count = len(_busy_thread_ids) - (get_ident() in _busy_thread_ids)
        return max(self.thread_count - other_busy_count, 1)

    def map[Item, Result](
        self, func: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Return `func(item)` for each item, in order. An idle thread takes the next item."""
        queue = deque(enumerate(items))
        results: dict[int, Result] = {}

        def drain_queue() -> None:
            thread_id = get_ident()
            is_nested = thread_id in _busy_thread_ids
            _busy_thread_ids.add(thread_id)
            try:
                while entry := _pop_entry(queue):
                    index, item = entry
                    results[index] = func(item)
            finally:
                queue.clear()  # After an exception, the other threads stop too.
                if not is_nested:
                    _busy_thread_ids.discard(thread_id)

        worker_count = min(self.available_count, len(items)) - 1
        futures = [self._get_executor().submit(drain_queue) for _ in range(worker_count)]
        drain_queue()
        for future in futures:
            if not future.cancel():  # One that has not started would find the queue empty.
                future.result()
        return [results[index] for index in range(len(items))]

    def _get_executor(self) -> ThreadPoolExecutor:
        """Return this process's executor. A forked child inherits no threads."""
        executor = self._executors_by_pid.get(os.getpid())
        if executor is None:
            executor = ThreadPoolExecutor(self.thread_count - 1, "starcast")
            self._executors_by_pid = {os.getpid(): executor}
        return executor


def _pop_entry[Entry](queue: deque[Entry]) -> Entry | None:
    try:
        return queue.popleft()
    except IndexError:  # Testing for emptiness first would race with the other threads.
        return None
