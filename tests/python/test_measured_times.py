"""From a script's profile to predictions, against arithmetic."""

import copy
import random

import pytest
from profiles import BATCH, WIDTH, recording, write
from pytest import approx
from running import answer, scalecast, simulated

V100 = "Tesla V100-SXM2-16GB"


def step(folder, *settings):
    """By the profile alone, without the observation that the scenario also holds."""
    scenario = folder / "job.yaml"
    scenario.write_text(scenario.read_text().partition("observed:")[0])
    return simulated(folder, *settings)["step_seconds"]


def test_the_measured_job_is_predicted_as_it_ran(tmp_path):
    result = answer(tmp_path, *write(tmp_path, recording(input=0.005)))
    assert result["samples_per_second"] == approx(BATCH / 0.040)
    assert simulated(tmp_path)["samples_per_second"] == approx(BATCH / 0.040, rel=0.01)
    assert step(tmp_path) == approx(0.040, rel=0.01)


def test_a_little_loading_is_no_bottleneck(tmp_path):
    answer(tmp_path, *write(tmp_path, recording(input=0.002)))
    assert simulated(tmp_path)["bottleneck"]["kind"] == "compute"


def test_a_server_runs_the_scripts_optimizer_no_faster_than_the_script(tmp_path):
    answer(tmp_path, *write(tmp_path, recording(update=5.0)))
    assert step(tmp_path, "cluster.servers={count: 1, cpus: 4}", "training.strategy=ps_sync") > 5.0


def test_accumulation_repeats_all_but_the_update(tmp_path):
    answer(tmp_path, *write(tmp_path, recording(input=0.050)))
    assert step(tmp_path, "training.accumulation=4") == approx(4 * 0.081 + 0.004, rel=0.01)
    assert simulated(tmp_path, "training.accumulation=4")["bottleneck"]["kind"] == "input"


@pytest.mark.parametrize(("batch", "ratio"), [(64, 0.4), (128, 0.6), (384, 1.4), (2048, 7.2)])
def test_other_batches_follow_the_timed_ones(tmp_path, batch, ratio):
    answer(tmp_path, *write(tmp_path, recording(passes_by_batch={128: 0.6, 256: 1.0, 512: 1.8})))
    assert step(tmp_path, f"training.batch_size={batch}") == approx(0.030 * ratio + 0.005, rel=0.01)


def test_a_loader_in_the_process_adds_to_the_step_and_one_that_works_ahead_bounds_it(tmp_path):
    faster = "training.batch_size=128"
    answer(tmp_path, *write(tmp_path, recording(input=0.065, passes_by_batch={128: 0.2, 256: 1.0})))
    assert step(tmp_path, faster) == approx(0.0325 + 0.006 + 0.005, rel=0.01)
    advice = answer(tmp_path, "simulate", "job.yaml")["advice"][0]
    assert "num_workers" in advice["text"] and advice["samples_per_second"] == approx(BATCH / 0.035, rel=0.02)
    ahead = recording(input=0.065, prefetches=True, passes_by_batch={128: 0.2, 256: 1.0})
    answer(tmp_path, *write(tmp_path, ahead), "--force")
    assert step(tmp_path, faster) == approx(0.050, rel=0.01)


def test_recomputation_costs_one_forward_pass_whichever_way_it_was_measured(tmp_path):
    answer(tmp_path, *write(tmp_path, recording()))
    assert step(tmp_path, "training.recompute=full") == approx(0.045, rel=0.01)
    answer(tmp_path, *write(tmp_path, recording(recomputes=True, backward=0.030)), "--force")
    assert (step(tmp_path), step(tmp_path, "training.recompute=none")) == approx((0.045, 0.035), rel=0.01)


def test_gradients_cross_a_slow_link_after_the_last_layers_backward(tmp_path):
    answer(tmp_path, *write(tmp_path, recording()))
    sending = 3 * 4 * WIDTH**2 / (0.956 * 1e9 / 8)
    two = step(tmp_path, "cluster.workers.count=2", "cluster.network.bandwidth=1Gbps")
    assert two == approx(0.001 + 0.010 + 0.010 + sending + 0.004, rel=0.03)


def test_a_gpus_times_carry_to_another_gpu(tmp_path):
    answer(tmp_path, *write(tmp_path, recording(gpu_name=V100, launching={"passes": 0.002, "update": 0.0002})))
    assert "gpu: V100" in (tmp_path / "job.yaml").read_text()
    assert step(tmp_path) == approx(0.035, rel=0.01)
    assert step(tmp_path, "cluster.workers.gpu=K80") > 0.070
    assert step(tmp_path, "cluster.workers.gpu=H100", "training.precision=bf16") < 0.010


def test_a_faster_gpu_does_not_help_a_script_that_waits_for_its_launches(tmp_path):
    launching = {"passes": 0.090, "update": 0.004}
    answer(tmp_path, *write(tmp_path, recording(gpu_name=V100, forward=0.030, backward=0.060, launching=launching)))
    assert step(tmp_path) == approx(0.095, rel=0.02)
    assert step(tmp_path, "cluster.workers.gpu=H100") == approx(0.095, rel=0.02)
    assert simulated(tmp_path)["bottleneck"]["kind"] == "launch"


def test_a_cpus_times_say_nothing_of_a_gpu(tmp_path):
    speeds = []
    for backward in (0.02, 2.0):
        answer(tmp_path, *write(tmp_path, recording(backward=backward)))
        speeds.append(simulated(tmp_path, "cluster.workers.gpu=A100")["samples_per_second"])
    assert speeds[0] == approx(speeds[1], rel=0.01)


def test_editing_the_scenario_does_not_change_what_was_observed(tmp_path):
    answer(tmp_path, *write(tmp_path, recording()))
    asked = simulated(tmp_path, "cluster.workers.count=4", "training.batch_size=64")["samples_per_second"]
    text = (tmp_path / "job.yaml").read_text()
    edited = text.replace("count: 1", "count: 4", 1).replace(f"batch_size: {BATCH}", "batch_size: 64", 1)
    (tmp_path / "job.yaml").write_text(edited)
    assert simulated(tmp_path)["samples_per_second"] == approx(asked)


def test_another_sequence_length_is_refused(tmp_path):
    answer(tmp_path, *write(tmp_path, recording(sequence_length=16)))
    done = scalecast(tmp_path, "simulate", "job.yaml", "--set=training.sequence_length=32")
    assert done.returncode == 2 and "measured with 16 tokens" in done.stderr


def leaves(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from leaves(inner)


def test_a_damaged_profile_is_taken_or_refused_and_never_crashes(tmp_path):
    whole, chance = recording(passes_by_batch={128: 0.6, 256: 1.0}).document(), random.Random(17)
    refused = 0
    for _ in range(150):
        damaged = copy.deepcopy(whole)
        parent, key = chance.choice(list(leaves(damaged)))
        parent[key] = chance.choice([None, -1, 0, 7, 1e30, "x", [], {}, [99]])
        (tmp_path / "job.yaml").unlink(missing_ok=True)
        done = scalecast(tmp_path, *write(tmp_path, damaged))
        assert done.returncode in (0, 2), (key, parent[key], done.stderr)
        assert (tmp_path / "job.yaml").exists() == (done.returncode == 0), (key, parent[key], done.stderr)
        refused += done.returncode == 2
    assert refused > 40
