"""PyTorch scripts, measured unchanged. Sizes are held to arithmetic, and only sleeps are held to a time."""

import pytest
from pytest import approx
from running import EXAMPLES, SCRIPTS, answer, has, measured, operators, printed_by, python_with, scalecast, simulated
from trees import fill, snapshot

PYTHON = python_with("torch")
LOOPS = SCRIPTS / "torch_loops.py"
MLP_PARAMETERS = 21 * 30 + 31 * 5


def by_name(entries):
    return {entry["name"]: entry for entry in entries}


def test_a_unet_has_its_sizes_and_carries_to_other_clusters(tmp_path):
    job = measured(tmp_path, PYTHON, EXAMPLES / "unet.py")
    pairs = [(3, 16), (16, 32), (32, 64), (64, 128), (128, 64), (64, 32), (32, 16)]
    parameters = sum(9 * wide * (given + wide) + 4 * wide for given, wide in pairs)
    parameters += sum(8 * wide * wide + wide for wide in (16, 32, 64)) + 17 * 4
    assert (job["parameters"], job["batch_size"], job["optimizer"], job["precision"]) == (parameters, 4, "adam", "fp32")
    assert [job["memory_bytes"][part] / parameters for part in ("weights", "gradients", "optimizer")] == [4, 4, 8]
    assert by_name(job["blocks"])["down.1"]["output_bytes"] == 4 * 32 * 24 * 24
    order = [v["name"] for v in sorted(job["variables"], key=lambda variable: variable["gradient_order"])]
    assert order[0].startswith("head") and order[-1] == "down.0.0.weight"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["job.profile.json", "job.yaml"]

    here = simulated(tmp_path)
    assert here["samples_per_second"] == approx(job["samples_per_second"], rel=0.02)
    assert here["memory"]["activations_bytes"] == approx(job["memory_bytes"]["activations"], rel=0.15)
    two = simulated(tmp_path, "cluster.workers.count=2")
    assert two["payload_bytes_per_step"] == approx(4 * parameters, rel=0.01)
    assert answer(tmp_path, "choose", "job.yaml", "--set=goal.samples=1M")["best"]


def test_lora_under_trainer_trains_only_its_adapters(tmp_path):
    if not has(PYTHON, "peft"):
        pytest.skip("it needs peft")
    job = measured(tmp_path, PYTHON, EXAMPLES / "lora_trainer.py")
    adapters = 4 * 2 * 2 * 8 * 128
    assert job["parameters"] == 2000 * 128 + 4 * (4 * 128**2 + 3 * 128 * 352 + 2 * 128) + 128 + adapters
    assert sum(variable["bytes"] for variable in job["variables"] if variable["trainable"]) == 4 * adapters
    assert (job["batch_size"], job["sequence_length"], job["accumulation"], job["optimizer"]) == (4, 64, 2, "adamw")
    assert [variable["shape"] for variable in job["variables"] if variable["tied"]] == [[2000, 128]]
    assert simulated(tmp_path, "cluster.workers.count=2")["payload_bytes_per_step"] == approx(4 * adapters, rel=0.01)
    for layout in ("training.strategy=fsdp", "training.parallel.pipeline=4"):
        assert simulated(tmp_path, "cluster.workers={gpu: A100, gpus: 4}", layout)["tokens_per_second"] > 0


def test_a_recommender_sends_only_the_rows_that_it_looks_up(tmp_path):
    job = measured(tmp_path, PYTHON, EXAMPLES / "recommender.py")
    assert [(v["name"], v["bytes"]) for v in job["variables"] if v["sparse"]] == [("items.weight", 200_000 * 32 * 4)]
    sparse, dense = (
        simulated(tmp_path, "cluster.workers.count=2", f"training.sparse_gradients={flag}")["payload_bytes_per_step"]
        for flag in ("null", "false")
    )
    assert dense == approx(4 * job["parameters"], rel=0.01) and sparse < dense / 5


@pytest.mark.parametrize("workers", [0, 2])
def test_a_slow_loader_is_the_bottleneck(tmp_path, workers):
    job = measured(tmp_path, PYTHON, EXAMPLES / "slow_loader.py", "--workers", workers, steps=10)
    assert job["prefetches"] == (workers > 0)
    assert simulated(tmp_path)["bottleneck"]["kind"] == "input"
    assert answer(tmp_path, "diagnose", "job.yaml")["suspects"][0]["kind"] == "input"


def test_time_goes_to_the_block_and_the_pass_that_spend_it(tmp_path):
    sleeper = by_name(measured(tmp_path, PYTHON, LOOPS, "sleeps")["blocks"])["1"]
    assert 0.04 < sleeper["forward_seconds"] < sleeper["backward_seconds"] and sleeper["backward_seconds"] > 0.08


@pytest.mark.parametrize(
    "habit",
    [
        "clears_as_it_starts",
        "keeps_the_newest",
        "saves_a_state_to_resume_from",
        "relies_on_its_own_writes",
        "saves_through_libraries",
    ],
)
def test_the_script_is_measured_and_an_earlier_runs_files_are_as_they_were(tmp_path, habit):
    if not has(PYTHON, "accelerate"):
        pytest.skip("it needs accelerate")
    earlier = ["run/tensorboard/events", "run/model.pt", "run/epoch3.pt", ".out/model.pt", "history.npz", "history.csv"]
    earlier += ["../out/run/model.pt", "../out/args.json"]
    work = fill(tmp_path / "work", dict.fromkeys(earlier, "a week of training"))
    (work / "latest.pt").symlink_to("run/model.pt")
    before = snapshot(tmp_path, but=["work"])
    assert measured(work, PYTHON, SCRIPTS / "torch_savers.py", habit)["parameters"] == 16 * 4 + 4
    assert snapshot(tmp_path, but=["work", "job.yaml", "job.profile.json"]) == before


def test_a_script_that_saves_in_every_step_is_measured(tmp_path):
    fill(tmp_path, {"best.pt": "a week of training"})
    assert measured(tmp_path, PYTHON, LOOPS, "saves")["parameters"] == MLP_PARAMETERS
    assert (tmp_path / "best.pt").read_text() == "a week of training"


def test_a_script_that_fails_while_training_writes_nothing(tmp_path):
    done = scalecast(tmp_path, "measure", "-o", "job.yaml", "--", PYTHON, LOOPS, "fails")
    assert done.returncode == 1 and "ZeroDivisionError" in done.stderr and not list(tmp_path.iterdir())


def test_a_script_that_ends_early_is_measured_with_a_warning(tmp_path):
    done = scalecast(tmp_path, "measure", "-o", "job.yaml", "--", PYTHON, LOOPS, "ends_early")
    assert done.returncode == 0 and "may not have been warm" in " ".join(done.stdout.split())


def test_autocast_and_an_unknown_optimizer(tmp_path):
    job = measured(tmp_path, PYTHON, LOOPS, "autocasts")
    assert (job["precision"], job["master_weights"], job["optimizer"]) == ("bf16", True, "momentum")
    assert any("RMSprop" in note for note in job["notes"])


def test_any_operator_will_do(tmp_path):
    job = measured(tmp_path, PYTHON, LOOPS, "odd_operators")
    assert (job["batch_size"], job["sequence_length"]) == (6, 11)
    assert {"lstm", "attention", "other"} <= {operator["kind"] for operator in operators(tmp_path)}
    assert simulated(tmp_path)["memory"]["weights_bytes"] == 4 * job["parameters"]


def test_recomputation_is_seen(tmp_path):
    assert measured(tmp_path, PYTHON, LOOPS, "recomputes")["recomputes"]
    assert "recompute: full" in (tmp_path / "job.yaml").read_text()


def test_weights_that_are_unfrozen_later_learn(tmp_path):
    job = measured(tmp_path, PYTHON, LOOPS, "unfreezes", steps=6)
    assert job["memory_bytes"]["gradients"] == 4 * MLP_PARAMETERS
    assert simulated(tmp_path, "cluster.workers.count=2")["payload_bytes_per_step"] == approx(4 * MLP_PARAMETERS, 0.01)


def test_tokens_are_counted_at_the_mean_length(tmp_path):
    job = measured(tmp_path, PYTHON, LOOPS, "varying_lengths", steps=6)
    assert job["sequence_length"] == 20 and "10 to 40" in " ".join(job["notes"])


def test_memory_is_counted_at_the_longest_length(tmp_path):
    job = measured(tmp_path, PYTHON, LOOPS, "varying_lengths", steps=6)
    traced = next(operator["sizes"]["steps"] for operator in operators(tmp_path) if operator["kind"] == "lstm")
    assert job["longest_batch"] == approx(40 / traced)
    input_gates_and_cell = 8 * 40 * (4 + 5 * 4) * 4
    assert simulated(tmp_path)["memory"]["activations_bytes"] == approx(input_gates_and_cell, rel=0.02)


def test_a_sample_is_what_the_loader_gives(tmp_path):
    job = measured(tmp_path, PYTHON, LOOPS, "folded_frames")
    assert job["batch_size"] == 8 and "24 rows" in " ".join(job["notes"])


def test_a_save_may_be_copied_and_the_model_scripted(tmp_path):
    assert measured(tmp_path, PYTHON, LOOPS, "copies_and_exports")["parameters"] == MLP_PARAMETERS
    assert not list(tmp_path.glob("*.pt"))


@pytest.mark.parametrize("loop", ["adversarial", "adversarial_on_fresh_noise"])
def test_two_models_with_an_optimizer_each_make_one_step(tmp_path, loop):
    job = measured(tmp_path, PYTHON, LOOPS, loop)
    assert (job["parameters"], job["batch_size"], job["accumulation"]) == (MLP_PARAMETERS + 6, 8, 1)


@pytest.mark.parametrize(
    ("loop", "parameters", "note"), [("bare_tensors", 100, "No torch.optim"), ("scripted", MLP_PARAMETERS, "see into")]
)
def test_what_could_not_be_seen_is_said(tmp_path, loop, parameters, note):
    job = measured(tmp_path, PYTHON, LOOPS, loop)
    assert (job["parameters"], job["batch_size"]) == (parameters, 8) and note in " ".join(job["notes"])


def test_lightning(tmp_path):
    if not has(PYTHON, "lightning"):
        pytest.skip("it needs lightning")
    job = measured(tmp_path, PYTHON, LOOPS, "lightning_trainer", steps=8)
    assert (job["model"], job["parameters"], job["batch_size"], job["accumulation"]) == ("Task", MLP_PARAMETERS, 8, 2)
    assert not list(tmp_path.rglob("*.ckpt"))


def test_under_torchrun_every_process_counts(tmp_path):
    launcher = [PYTHON, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    job = measured(tmp_path, *launcher, "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", EXAMPLES / "unet.py")
    assert (job["model"], job["processes"]) == ("UNet", 2) and job["split_seconds"]["exchange"] > 0
    assert simulated(tmp_path)["global_batch"] == 8


def test_a_function_is_measured_in_its_own_process_and_left_as_it_was(tmp_path):
    fill(tmp_path, dict.fromkeys(["last.pt", "best.pt"], "a week of training"))
    before = snapshot(tmp_path)
    job = printed_by(PYTHON, SCRIPTS / "torch_function.py", tmp_path)
    assert (job["parameters"], job["precision_around_it"]) == (MLP_PARAMETERS + 60, "bf16")
    assert [job[case] for case in ("restored", "untrained", "trained", "failed")] == [True] * 4
    assert snapshot(tmp_path, but=["job.yaml", "job.profile.json", "train.log", "late.log", "rotating.log"]) == before
    assert (tmp_path / "train.log").read_text() == "before\nafter\n"
    assert (tmp_path / "late.log").read_text() == (tmp_path / "rotating.log").read_text() == "after\n"
    assert job["refused"] == [True] * 3
    assert job["simulated"] == simulated(tmp_path)["samples_per_second"] == approx(job["samples_per_second"], rel=0.02)
