"""When the probe has timed enough, and what it makes of the steps."""

import contextlib
import itertools
from types import SimpleNamespace

from pytest import approx
from scalecast_probe.clocks import CudaClock
from scalecast_probe.steps import Step, Steps


def timed(seconds):
    steps = Steps(None)
    for time in seconds:
        steps.all.append(Step(time, (), {"forward": time}))
        if steps.enough():
            return steps


def test_it_waits_for_a_slow_warm_up_and_ignores_a_stall():
    steps = timed(0.1 + 0.2 * 0.9**count + (count == 50) for count in itertools.count())
    assert steps.split(False, False)["forward"] == approx(0.1, rel=0.03) and not steps.notes()


def test_steps_that_never_settle_end_with_a_note():
    steps = timed(0.1 + 0.01 * count for count in itertools.count())
    assert sum(step.seconds for step in steps.all) < 30 and "not steady" in steps.notes()[0]


def test_a_loader_that_delivers_in_bursts_is_waited_for_on_average():
    steps = Steps(40)
    for count in range(42):
        wait = 0.4 * (count % 4 == 0)
        steps.all.append(Step(0.01 + wait, (), {"forward": 0.01, "input": wait}))
    assert steps.split(True, False) == approx(
        {**dict.fromkeys(steps.split(True, False), 0), "forward": 0.01, "input": 0.1}
    )


def test_stalls_that_recur_count_if_they_are_the_loaders_and_are_told_of_otherwise():
    def with_stalls_in(phase):
        steps = Steps(None)
        while not steps.enough():
            stall = 2.0 * (len(steps.all) % 170 == 169)
            steps.all.append(Step(0.01 + stall, (), {"forward": 0.01, phase: stall}))
        step = sum(steps.split(False, False).values())
        return step, steps.left_out(step)

    assert with_stalls_in("input")[0] == approx(0.01 + 2 / 170)
    step, notes = with_stalls_in("host")
    assert step == approx(0.01) and "times as long" in notes[0]


def test_events_time_the_kernel_and_not_the_head_start():
    stream = SimpleNamespace(milliseconds=0.0)

    class Event:
        def __init__(self, enable_timing):
            assert enable_timing

        def record(self, into):
            self.at = into.milliseconds

        def elapsed_time(self, end):
            return end.at - self.at

    def spend(milliseconds):
        stream.milliseconds += milliseconds

    cuda = SimpleNamespace(Event=Event, current_stream=lambda _: stream, device=contextlib.nullcontext, _sleep=spend)
    clock = CudaClock(cuda, 0)
    start = clock.mark_ahead()
    spend(7)
    assert clock.between(start, clock.mark()) == approx(0.007)
