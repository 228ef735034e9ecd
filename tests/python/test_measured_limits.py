"""From a script's profile to its memory, its range and what is refused, against arithmetic."""

import math

import pytest
from profiles import BATCH, WIDTH, recording, write
from pytest import approx
from running import answer, scalecast, simulated
from scalecast_probe.recording import CannotMeasure

WEIGHTS = 3 * 4 * WIDTH**2
BUSY_GPU = {"gpu_name": "Tesla V100-SXM2-16GB", "launching": {"passes": 0.002, "update": 0.0002}}


def on_a_gpu(folder, memory=None, **changes):
    answer(folder, *write(folder, recording(**BUSY_GPU | changes, memory=memory or {})))


def allocated(folder, *settings):
    return simulated(folder, *settings)["memory"]["allocated_bytes"]


def sides(folder, *settings):
    """Of the range, as standard deviations of a logarithm."""
    result = simulated(folder, *settings)
    return [abs(math.log(end / result["samples_per_second"])) / 1.2816 for end in result["samples_per_second_range"]]


@pytest.fixture
def planned(tmp_path_factory):
    """The peak at a batch, where none was measured."""
    folder = tmp_path_factory.mktemp("planned")
    on_a_gpu(folder)
    return lambda batch: allocated(folder, f"training.batch_size={batch}")


def test_what_the_trace_missed_of_the_peak_grows_with_the_batch(tmp_path, planned):
    peak = 1.3 * planned(BATCH)
    on_a_gpu(tmp_path, {"device_peak": peak})
    assert allocated(tmp_path) == approx(peak)
    missed = allocated(tmp_path, f"training.batch_size={4 * BATCH}") - planned(4 * BATCH)
    assert missed == approx(4 * (peak - planned(BATCH)), rel=0.1)


def test_another_module_on_the_gpu_does_not(tmp_path, planned):
    on_a_gpu(tmp_path, {"device_peak": planned(BATCH) + WEIGHTS, "other_modules": WEIGHTS})
    assert allocated(tmp_path, f"training.batch_size={4 * BATCH}") == approx(planned(4 * BATCH) + WEIGHTS, rel=0.01)


def test_a_script_that_nearly_filled_its_gpu_fits_it(tmp_path):
    made = recording(**BUSY_GPU, memory={"device_peak": 14.8 * 2**30})
    made.batch = 24_000
    answer(tmp_path, *write(tmp_path, made))
    assert simulated(tmp_path)["memory"]["fits"]
    assert not simulated(tmp_path, "training.batch_size=30000")["memory"]["fits"]


def test_an_optimizer_has_the_state_that_it_was_seen_to_have(tmp_path):
    on_a_gpu(tmp_path, {"optimizer": WEIGHTS / 2}, optimizer="momentum")
    assert simulated(tmp_path)["memory"]["optimizer_bytes"] == approx(WEIGHTS / 2)
    assert simulated(tmp_path, "training.optimizer=adam")["memory"]["optimizer_bytes"] == approx(2 * WEIGHTS)


def test_loading_that_the_gpu_hid_limits_each_process_on_a_faster_one(tmp_path):
    on_a_gpu(tmp_path, loader_rate=BATCH / 0.025)
    assert simulated(tmp_path)["step_seconds"] == approx(0.035, rel=0.01)
    for gpus in (1, 8):
        faster = ["cluster.workers.gpu=H100", f"cluster.workers.gpus={gpus}", "training.precision=bf16"]
        assert simulated(tmp_path, *faster)["samples_per_second"] == approx(gpus * BATCH / 0.025, rel=0.03)


def test_steps_that_were_left_out_widen_only_the_slow_side(tmp_path):
    on_a_gpu(tmp_path, slow_steps=1.12)
    slow, fast = sides(tmp_path)
    assert slow > math.log(1.12) > 2 * fast


def test_a_step_that_the_host_limits_has_a_wide_range(tmp_path):
    on_a_gpu(tmp_path, forward=0.030, backward=0.060, launching={"passes": 0.090, "update": 0.004})
    assert sides(tmp_path) == approx([0.3, 0.3], rel=0.05)


@pytest.mark.parametrize("unknown", [{"partly_traced": True}, {"recomputes": True}, {"compiled": True}])
def test_estimated_shares_widen_the_range_once_the_job_changes(tmp_path, unknown):
    on_a_gpu(tmp_path, **unknown)
    assert max(sides(tmp_path)) < 0.06 and min(sides(tmp_path, "training.batch_size=128")) > 0.15


def test_fp64_holds_only_where_it_was_measured(tmp_path):
    made = recording(**BUSY_GPU)
    for variable in made.variables:
        variable.dtype = "float64"
    answer(tmp_path, *write(tmp_path, made))
    assert simulated(tmp_path, "training.batch_size=128")["global_batch"] == 128
    for change in ("cluster.workers.gpu=L4", "cluster.workers.count=2"):
        done = scalecast(tmp_path, "simulate", "job.yaml", f"--set={change}")
        assert done.returncode == 2 and "fp64" in done.stderr


def test_weights_on_the_host_are_refused():
    with pytest.raises(CannotMeasure, match="on the host"):
        recording(**BUSY_GPU, bytes_on_host=WEIGHTS // 3).document()
