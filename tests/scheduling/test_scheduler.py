"""Fair scheduling, on a simulated clock."""

from collections import deque

import pytest
from hypothesis import given
from hypothesis import strategies as st

from earwitness.scheduling.scheduler import Scheduler
from earwitness.scheduling.tasks import Task

from helpers.fake_recognizer import FakeRunner


class Simulation(FakeRunner):
    """A runner with a scheduler and a clock. Starting a job takes 1 s, and a step 0.01 s."""

    def __init__(self, capacity=9, reserved_slot_count=1):
        super().__init__(capacity)
        self.seconds, self.requests = 0.0, []
        self.scheduler = Scheduler(self, reserved_slot_count, clock=lambda: self.seconds)

    def step(self):
        self.seconds += 0.01
        super().step()

    async def run_job(self, step_count):
        self.seconds += 1
        if step_count:
            await self.run_operation(abs(step_count))
        if step_count < 0:
            raise RuntimeError("one job failed")

    def add_request(self, step_counts, low_latency=True):
        self.requests.append(request := FakeRequest(self, step_counts))
        self.scheduler.add_request(request, low_latency)
        return request

    def run_until(self, condition):
        while not condition():
            assert self.scheduler.run_step()


class FakeRequest:
    """Implements `TaskSource` with a job for each step count. A negative count then fails."""

    def __init__(self, simulation, step_counts):
        self._simulation, self._pending = simulation, deque(enumerate(step_counts))
        self._job_count, self._tasks = len(step_counts), []
        self.finished_indices, self.error = [], None
        self.is_closed = self.is_stalled = False

    @property
    def is_ready(self):
        return bool(self._pending) and not self.is_stalled

    @property
    def is_finished(self):
        return len(self.finished_indices) == self._job_count

    def prepare_task(self):
        self._tasks.append(Task(self._run_job(*self._pending.popleft())))
        return self._tasks[-1]

    def close(self, error=None):
        self.is_closed, self.error = True, error
        for task in self._tasks:
            task.cancel()

    async def _run_job(self, index, step_count):
        await self._simulation.run_job(step_count)
        self.finished_indices.append(index)


@given(
    st.integers(1, 5),
    st.integers(0, 2),
    st.lists(
        st.tuples(st.lists(st.integers(0, 6), max_size=12), st.integers(0, 9), st.booleans()),
        max_size=6,
    ),
)
def test_each_job_runs_once_while_other_requests_are_added_and_canceled(
    capacity, reserved_slot_count, arrivals
):
    simulation, expected = Simulation(capacity, reserved_slot_count), {}
    for step_counts, steps_until_next_arrival, is_canceled in arrivals:
        request = simulation.add_request(step_counts)
        for _ in range(steps_until_next_arrival):
            simulation.scheduler.run_step()
        if is_canceled:
            request.close()
        else:
            expected[request] = list(range(len(step_counts)))
    simulation.run_until(lambda: all(request.is_finished for request in expected))
    assert {request: sorted(request.finished_indices) for request in expected} == expected
    assert not simulation.operations


@pytest.mark.parametrize("long_request_count", [1, 3])
@pytest.mark.parametrize("arrival_seconds", [20, 23.5, 27, 100])
def test_short_request_waits_for_no_window_of_long_requests(long_request_count, arrival_seconds):
    simulation = Simulation()
    for _ in range(long_request_count):
        simulation.add_request([100] * 1000)
    simulation.run_until(lambda: simulation.seconds > arrival_seconds)
    start_seconds, short_request = simulation.seconds, simulation.add_request([20])
    simulation.run_until(lambda: short_request.is_finished)
    assert simulation.seconds - start_seconds == pytest.approx(1.2)


def test_long_request_gets_equal_time_beside_a_stream_of_short_requests():
    simulation = Simulation()
    long_request, short_requests = simulation.add_request([20] * 1000), []
    while simulation.seconds < 400:
        short_requests = [request for request in short_requests if not request.is_finished]
        short_requests += [simulation.add_request([20]) for _ in range(3 - len(short_requests))]
        simulation.scheduler.run_step()
    job_count = sum(len(request.finished_indices) for request in simulation.requests)
    assert len(long_request.finished_indices) / job_count == pytest.approx(1 / 4, abs=0.04)


def test_simultaneous_requests_share_their_steps():
    simulation = Simulation()
    requests = [simulation.add_request([20]) for _ in range(8)]
    simulation.run_until(lambda: all(request.is_finished for request in requests))
    assert (simulation.max_batch_size, simulation.seconds) == (8, pytest.approx(8.2))


@pytest.mark.parametrize(("low_latency", "expected_seconds"), [(True, 1.2), (False, 8.2)])
def test_low_latency_finishes_the_first_job_before_starting_others(low_latency, expected_seconds):
    simulation = Simulation()
    request = simulation.add_request([20] * 100, low_latency)
    simulation.run_until(lambda: request.finished_indices)
    assert simulation.seconds == pytest.approx(expected_seconds)


def test_stalled_request_is_skipped_and_earns_no_time():
    simulation = Simulation()
    stalled, active = simulation.add_request([20] * 1000), simulation.add_request([20] * 1000)
    stalled.is_stalled = True
    simulation.run_until(lambda: len(active.finished_indices) >= 100)
    stalled.is_stalled = False
    simulation.run_until(lambda: len(stalled.finished_indices) >= 50)
    assert len(active.finished_indices) > 140


def test_run_step_returns_false_if_all_requests_are_stalled():
    simulation = Simulation()
    simulation.add_request([20]).is_stalled = True
    assert not simulation.scheduler.run_step()
