"""Keras scripts on TensorFlow, measured unchanged."""

import json
import os

from pytest import approx
from running import EXAMPLES, SCRIPTS, measured, operators, printed_by, python_with, simulated

PYTHON = python_with("tensorflow")
LOOPS = SCRIPTS / "keras_loops.py"


def test_fit_has_its_sizes_and_carries_to_parameter_servers(tmp_path):
    job = measured(tmp_path, PYTHON, EXAMPLES / "keras_classifier.py")
    parameters = 28 * 16 + 145 * 32 + 289 * 64 + 1025 * 256 + 257 * 10
    assert (job["parameters"], job["batch_size"], job["optimizer"]) == (parameters, 64, "sgd")
    blocks = {block["name"]: block for block in job["blocks"]}
    assert blocks["conv2d_1"]["output_bytes"] == 4 * 16 * 16 * 32 and blocks["conv2d_1"]["backward_seconds"] > 0
    assert job["variables"][0]["gradient_order"] == len(job["variables"]) - 1
    assert simulated(tmp_path)["samples_per_second"] == approx(job["samples_per_second"], rel=0.02)
    served = simulated(tmp_path, "cluster.workers.count=2", "cluster.servers.count=1")
    assert served["payload_bytes_per_step"] == approx(2 * 4 * parameters, rel=0.01)


def test_a_loop_of_ones_own_shows_sparse_and_frozen_variables(tmp_path):
    job = measured(tmp_path, PYTHON, LOOPS, "own_loop")
    assert [variable["name"] for variable in job["variables"] if variable["sparse"]] == ["words/embeddings"]
    assert [v["name"] for v in job["variables"] if not v["trainable"]] == ["frozen/kernel", "frozen/bias"]
    assert job["batch_size"] == 6 and {"embedding", "dense", "product"} <= {o["kind"] for o in operators(tmp_path)}


def test_threads_that_the_environment_limits_are_not_taken_for_all_cores(tmp_path):
    measured(tmp_path, "env", "TF_NUM_INTRAOP_THREADS=1", "TF_NUM_INTEROP_THREADS=1", PYTHON, LOOPS, "own_loop")
    assert json.loads((tmp_path / "job.profile.json").read_text())["compute"]["threads"] == 1


def test_two_towers_send_only_their_rows_and_warn_of_larger_batches(tmp_path):
    job = measured(tmp_path, PYTHON, LOOPS, "two_towers")
    served = simulated(tmp_path, "cluster.workers.count=2", "cluster.servers.count=1")
    values, ids = 2 * 16 * 8 * 4, 2 * 16 * 8
    assert served["payload_bytes_per_step"] == approx(2 * (values + ids))
    assert any("square of the batch" in warning for warning in served["warnings"])
    assert not any(variable["tied"] for variable in job["variables"])
    assert job["split_seconds"]["input"] == 0


def test_an_optimizer_that_accumulates_makes_one_step_of_its_calls(tmp_path):
    job = measured(tmp_path, PYTHON, LOOPS, "accumulates")
    assert (job["accumulation"], job["batch_size"]) == (4, 8) and job["step_seconds"] > 4 * 0.05
    assert simulated(tmp_path)["samples_per_second"] == approx(32 / job["step_seconds"], rel=0.02)
    assert not any("square of the batch" in note for note in job["notes"])


def test_a_slow_generator_is_the_bottleneck(tmp_path):
    measured(tmp_path, PYTHON, LOOPS, "slow_input", steps=12)
    assert simulated(tmp_path)["bottleneck"]["kind"] == "input"


def test_a_pipeline_that_keeps_up_still_gives_its_limit(tmp_path):
    job = measured(tmp_path, PYTHON, LOOPS, "input_that_keeps_up")
    assert (
        job["split_seconds"]["input"] == 0 and job["samples_per_second"] < job["loader_samples_per_second"] <= 8 / 0.02
    )
    assert "samples_per_second_per_process" in (tmp_path / "job.yaml").read_text()


def test_an_earlier_checkpoint_is_left_as_it_was(tmp_path):
    (tmp_path / "best.keras").write_text("a week of training")
    os.utime(tmp_path / "best.keras", (0, 0))
    measured(tmp_path, PYTHON, LOOPS, "saves", steps=10)
    assert (tmp_path / "best.keras").read_text() == "a week of training"


def test_a_function_is_measured_in_its_own_process():
    job = printed_by(PYTHON, LOOPS, "function")
    assert (job["parameters"], job["batch_size"], job["optimizer"]) == (21 * 30 + 4 * 30 + 31, 8, "adam")


def test_a_function_leaves_the_weights_and_the_optimizer_as_they_were():
    assert printed_by(PYTHON, SCRIPTS / "keras_function.py") == [True, True]
