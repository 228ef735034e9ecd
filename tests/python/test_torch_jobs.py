"""What a PyTorch script is taken for: its precision, its batch, what it trains, and whether it can be predicted."""

import pytest
from pytest import approx
from running import BARE, SCRIPTS, answer, measured, operators, python_with, scalecast, simulated

PYTHON = python_with("torch")
LOOPS = SCRIPTS / "torch_loops.py"
MLP_PARAMETERS = 21 * 30 + 31 * 5


@pytest.fixture(autouse=True)
def without_a_gpu(monkeypatch):
    monkeypatch.setitem(BARE, "CUDA_VISIBLE_DEVICES", "")


def refusal(folder, *arguments):
    done = scalecast(folder, *arguments)
    assert done.returncode != 0 and not done.stdout
    return " ".join(done.stderr.split())


def test_a_laptops_batch_and_precision_are_not_the_users_wish(tmp_path):
    job = measured(tmp_path, PYTHON, LOOPS, "asks_for_cuda")
    assert (job["batch_size"], job["precision"], job["cuda_autocast"]) == (2, "fp32", "bf16")
    here = simulated(tmp_path)
    assert here["global_batch"] == 2 and here["samples_per_second"] == approx(job["samples_per_second"], rel=0.02)

    def on_a100(*settings):
        return simulated(tmp_path, "cluster.workers.gpu=A100", "training.batch_size=256", *settings)["step_seconds"]

    assert on_a100() == on_a100("training.precision=bf16") < on_a100("training.precision=fp32") / 2

    def best(*settings):
        goal = ["goal.samples=100M", "goal.deadline=24h", "goal.global_batch=256", *settings]
        return answer(tmp_path, "choose", "job.yaml", *(f"--set={setting}" for setting in goal))["best"]

    wished = best("training.batch_size=256", "training.precision=bf16")
    assert best()["usd"] == approx(wished["usd"]) and best("training.batch_size=2")["usd"] > 3 * wished["usd"]

    weights = 4 * job["parameters"]
    assert job["memory_bytes"]["other_modules"] == weights < here["memory"]["workspace_bytes"]


@pytest.mark.parametrize(
    ("loop", "compiled"), [("compiles_a_helper", False), ("compiles_the_model", True), ("compiles_the_loss", True)]
)
def test_a_script_is_compiled_only_if_its_model_is(tmp_path, loop, compiled):
    assert measured(tmp_path, PYTHON, LOOPS, loop)["compiled"] == compiled
    assert ("fused_kernels: true" in (tmp_path / "job.yaml").read_text()) == compiled


def test_a_reference_model_does_not_learn(tmp_path):
    job = measured(tmp_path, PYTHON, LOOPS, "with_a_reference")
    assert job["parameters"] == 2 * MLP_PARAMETERS and not job["partly_traced"]
    assert simulated(tmp_path, "cluster.workers.count=2")["payload_bytes_per_step"] == approx(4 * MLP_PARAMETERS, 0.01)


def test_in_batch_negatives_keep_their_batch_and_refuse_a_larger_one(tmp_path):
    measured(tmp_path, PYTHON, LOOPS, "in_batch_negatives")
    assert "\n  batch_size: 8\n" in (tmp_path / "job.yaml").read_text()
    assert simulated(tmp_path, "training.batch_size=4")["global_batch"] == 4
    assert "measured at 8; for 16" in refusal(tmp_path, "simulate", "job.yaml", "--set=training.batch_size=16")


def test_a_chunked_head_is_seen_and_is_linear_in_the_batch(tmp_path):
    job = measured(tmp_path, PYTHON, LOOPS, "chunked_head")
    assert not any(variable["unseen"] for variable in job["variables"])
    chunks = [o["sizes"] for o in operators(tmp_path) if (o["kind"], o["block"]) == ("dense", "head")]
    assert chunks == [{"rows": 12, "inputs": 16, "outputs": 32, "bias": False}] * 2
    assert simulated(tmp_path, "training.batch_size=16")["global_batch"] == 16


def test_two_views_of_a_sample_keep_the_length_of_one(tmp_path):
    job = answer(
        tmp_path, "measure", "-o", "job.yaml", "--steps=3", "--batch-size=2", "--", PYTHON, LOOPS, "chunked_head"
    )
    assert job["sequence_length"] == 12 and "does not change" not in str(simulated(tmp_path)["warnings"])


def test_tokens_are_the_texts_and_not_the_image_encoders(tmp_path):
    assert measured(tmp_path, PYTHON, LOOPS, "image_before_text")["sequence_length"] == 12


@pytest.mark.parametrize("loop", ["generates", "generates_every_other_step"])
def test_generation_between_updates_is_refused(tmp_path, loop):
    assert "Generation is not modelled" in refusal(tmp_path, "measure", "-o", "job.yaml", "--", PYTHON, LOOPS, loop)
    assert not list(tmp_path.iterdir())


def test_a_sample_that_is_logged_once_is_no_part_of_training(tmp_path):
    assert measured(tmp_path, PYTHON, LOOPS, "logs_a_sample_at_first")["sequence_length"] == 9


def test_a_loader_that_keeps_up_limits_a_faster_device(tmp_path):
    job = measured(tmp_path, PYTHON, LOOPS, "loader_keeps_up")
    assert 100 < job["loader_samples_per_second"] < 210
    assert simulated(tmp_path)["bottleneck"]["kind"] == "compute"
    faster = simulated(tmp_path, "cluster.workers.gpu=H100")
    assert faster["bottleneck"]["kind"] == "input"
    assert faster["samples_per_second"] == approx(job["loader_samples_per_second"], rel=0.05)


def test_code_that_cannot_be_seen_into_is_not_carried_to_another_device(tmp_path):
    measured(tmp_path, PYTHON, LOOPS, "scripted")
    assert "cannot see into" in refusal(tmp_path, "simulate", "job.yaml", "--set=cluster.workers.gpu=A100")


def test_fsdp_over_several_processes_is_refused(tmp_path):
    launcher = [PYTHON, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    command = [*launcher, "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", LOOPS, "sharded"]
    assert "waits for weights" in refusal(tmp_path, "measure", "-o", "job.yaml", "--steps", 3, "--", *command)
