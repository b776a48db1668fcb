"""The real scheduler in a simulation, where time is the number of characters processed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from starcast.app.core.scheduler import Job, Scheduler
from starcast.model.text.tokenizer import estimate_cost

BATCH_CHARS = 1 << 17


def create_job(char_count, text_chars=5000):
    texts = ["a" * min(char_count, text_chars)] * max(char_count // text_chars, 1)
    return Job(predictor=None, texts=texts, future=None)


def compute_cost(job):
    return sum(map(estimate_cost, job.texts))


class Simulation:
    def __init__(self, batch_chars=BATCH_CHARS, has_spare_cpu=True):
        self.scheduler = Scheduler(has_spare_cpu)
        self.batch_chars = batch_chars
        self.time = 0
        self.finish_times = {}
        self.repeating_jobs = set()  # Each is submitted again when it finishes.

    def submit_job(self, job, repeat=False):
        self.scheduler.add_job(job)
        if repeat:
            self.repeating_jobs.add(job)
        return job

    def run_batch(self):
        slices = self.scheduler.take_batch(self.batch_chars)
        self.scheduler.finish_batch()
        self.time += sum(map(compute_cost, slices))
        for job, _, _ in slices:
            if job.next_text_index == len(job.texts):
                self.finish_times[job] = self.time
                if job in self.repeating_jobs:
                    self.submit_job(Job(None, job.texts, None), repeat=True)
        return slices

    def measure_latency(self, job):
        start_time = self.time
        self.submit_job(job)
        while job not in self.finish_times:
            self.run_batch()
        return self.time - start_time


@pytest.mark.parametrize(("client_count", "chars"), [(32, 10_000), (32, 100_000), (300, 5000)])
def test_large_job_does_not_starve_behind_repeating_small_jobs(client_count, chars):
    simulation = Simulation()
    small_jobs = [
        simulation.submit_job(create_job(chars), repeat=True) for _ in range(client_count)
    ]
    large_job = create_job(5_000_000)
    fifo_latency = sum(map(compute_cost, [*small_jobs, large_job]))
    assert simulation.measure_latency(large_job) <= 2.2 * fifo_latency


@pytest.mark.parametrize("batch_chars", [1000, BATCH_CHARS])
def test_small_job_finishes_in_next_batch_among_large_jobs(batch_chars):
    simulation = Simulation(batch_chars)
    for _ in range(8):
        simulation.submit_job(create_job(500_000), repeat=True)
    for _ in range(200):
        small_job = simulation.submit_job(create_job(400))
        simulation.run_batch()
        assert small_job in simulation.finish_times


def test_equal_jobs_finish_sequentially():
    simulation = Simulation()
    jobs = [simulation.submit_job(create_job(1_000_000)) for _ in range(8)]
    while len(simulation.finish_times) < len(jobs):
        simulation.run_batch()
    for position, job in enumerate(jobs, 1):
        assert simulation.finish_times[job] <= position * compute_cost(job) + 2 * BATCH_CHARS


@pytest.mark.parametrize(("has_spare_cpu", "job_count"), [(False, 64), (True, 32)])
def test_many_small_jobs_are_batched_in_halves_with_spare_cpu(has_spare_cpu, job_count):
    simulation = Simulation(has_spare_cpu=has_spare_cpu)
    jobs = [simulation.submit_job(create_job(100 + 10 * index), repeat=True) for index in range(64)]
    assert [len(simulation.run_batch()) for _ in range(4)] == [job_count] * 4
    assert all(job in simulation.finish_times for job in jobs)


@given(st.lists(st.lists(st.integers(0, 300), max_size=20), min_size=1, max_size=12), st.data())
def test_each_text_is_scheduled_once_in_order_unless_job_is_cancelled(text_lengths, data):
    simulation = Simulation(data.draw(st.integers(1, 2000)))
    jobs = [
        simulation.submit_job(Job(None, ["a" * length for length in lengths], None))
        for lengths in text_lengths
    ]
    simulation.scheduler.cancel_job(jobs.pop(data.draw(st.integers(0, len(jobs) - 1))))
    scheduled_texts = {job: [] for job in jobs}
    while len(simulation.finish_times) < len(jobs):
        for job, start, texts in simulation.run_batch():
            assert start == len(scheduled_texts[job])
            scheduled_texts[job] += texts
    assert scheduled_texts == {job: job.texts for job in jobs}
