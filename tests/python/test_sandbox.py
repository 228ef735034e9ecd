"""A script under `measure` sees what it would see by itself, and changes nothing."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from running import BARE, PROGRAM, SCRIPTS, scalecast
from trees import fill, snapshot

NO_TRAINING = ("scalecast: the script ended without a training step", "scalecast: the command started no Python")
NOBODY = 65534


@pytest.fixture(scope="module")
def programs():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        subprocess.run(["cc", "-o", f"{folder}/random_files", SCRIPTS / "random_files.c"], check=True)
        yield {
            "python": [sys.executable, SCRIPTS / "random_files.py"],
            "c": [f"{folder}/random_files"],
            "shell": ["bash", shutil.copy(SCRIPTS / "random_files.sh", folder)],
        }


def plant(folder):
    """Returns the folder to work in. Its neighbour stands for another place on the disk."""
    for top in (folder / "tree/work", folder / "tree/outside"):
        fill(top, {name: f"a week of {name}" for name in ("a/a/a", "a/b", "a/c/d", "b/c", "b/e/f", "c")})
        (top / "d").symlink_to("../outside/a")
        os.link(top / "c", top / "b/d")
    return folder / "tree/work"


def measure_command(output, *command):
    return [PROGRAM, "measure", "-o", output / "job.yaml", "--", *map(str, command)]


def printed_under_measure(work, output, *command, **options):
    done = subprocess.run(measure_command(output, *command), cwd=work, capture_output=True, text=True, **options)
    *printed, last = done.stderr.splitlines()
    assert last.startswith(NO_TRAINING), done.stderr[-2000:]
    return printed


def shell(folder, commands, **environment):
    return printed_under_measure(folder, folder, "bash", "-ec", commands, env=BARE | environment)


def expect_as_by_itself(folder, command, **options):
    alone, work = plant(folder / "alone"), plant(folder / "measured")
    for path in [folder, *folder.rglob("*")] if "user" in options else []:
        os.lchown(path, NOBODY, NOBODY)
    before = snapshot(folder / "measured")
    expected = subprocess.run(command, cwd=alone, capture_output=True, text=True, check=True, **options).stdout
    printed = printed_under_measure(work, folder, *command, **options)
    assert snapshot(folder / "measured") == before
    assert printed == expected.splitlines()
    assert snapshot(folder / "alone").keys() != before.keys()


@pytest.mark.parametrize("seed", range(int(os.environ.get("SCALECAST_SEEDS", 4))))
@pytest.mark.parametrize(("language", "count"), [("python", 400), ("c", 3000), ("shell", 80)])
def test_random_operations_give_what_they_would_and_leave_the_tree_unchanged(tmp_path, programs, language, count, seed):
    expect_as_by_itself(tmp_path, [*programs[language], str(seed), str(count)], env=BARE)


@pytest.mark.skipif(os.geteuid() != 0, reason="the other tests are run without privileges already")
@pytest.mark.parametrize("language", ["c", "shell"])
def test_it_needs_no_privilege(programs, language):
    with tempfile.TemporaryDirectory() as folder:
        options = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "env": {"PATH": "/usr/bin:/bin"}}
        if subprocess.run(["test", "-x", PROGRAM], **options).returncode != 0:
            pytest.skip("other users may not enter the build folder")
        expect_as_by_itself(Path(folder), [*programs[language], "7", "100"], **options)


@pytest.mark.parametrize("language", ["python", "c", "shell"])
@pytest.mark.parametrize(("send", "ending"), [(os.killpg, signal.SIGINT), (os.kill, 9), (os.killpg, 9)])
def test_ending_it_midway_leaves_the_tree_unchanged_and_no_scratch(tmp_path, programs, language, send, ending):
    work, scratch = plant(tmp_path), tmp_path / "scratch"
    scratch.mkdir()
    before = snapshot(tmp_path / "tree")
    command = measure_command(tmp_path, *programs[language], 1, 10**9)
    environment = BARE | {"TMPDIR": str(scratch)}
    with subprocess.Popen(
        command, cwd=work, env=environment, stderr=subprocess.PIPE, start_new_session=True
    ) as process:
        for _ in range(60):
            assert process.stderr.readline()
        send(process.pid, ending)
        process.stderr.read()  # It ends when the script and all else that was started have.
    assert process.returncode == -ending and snapshot(tmp_path / "tree") == before
    assert not list(scratch.iterdir())


def test_a_large_folder_is_listed_whole_while_it_is_emptied(tmp_path):
    fill(tmp_path, {f"data/sample-with-a-long-name-{number}": "" for number in range(3000)})
    script = """if True:
        import os
        for number in range(2000):
            open(f"data/new-sample-with-a-long-name-{number}", "w").close()
        print(len(set(os.listdir("data"))), sum(os.remove(entry) is None for entry in os.scandir("data")))
        os.rmdir("data")"""
    assert printed_under_measure(tmp_path, tmp_path, sys.executable, "-c", script, env=BARE) == ["5000 5000"]
    assert len(os.listdir(tmp_path / "data")) == 3000


def test_a_file_that_is_replaced_is_never_missing_to_another_process(tmp_path):
    commands = "echo 0 >state; for i in {1..300}; do echo $i >new; mv new state; done & "
    assert shell(tmp_path, commands + "while kill -0 $! 2>/dev/null; do read -r <state; done; cat state") == ["300"]


def test_a_program_and_its_interpreter_may_both_be_new(tmp_path):
    commands = "mkdir bin; cp /bin/sh bin; printf '#!%s/bin/sh\\nreadlink /proc/$$/exe' $PWD >run; chmod +x run; ./run"
    assert shell(tmp_path, commands) == [f"{tmp_path}/bin/sh"]


def test_a_file_with_holes_is_copied_without_them(tmp_path):
    with open(tmp_path / "data.mdb", "wb") as file:
        file.seek(2**40)
        file.write(b"end\n")
    assert shell(tmp_path, "echo more >>data.mdb; tail -c 9 data.mdb") == ["end", "more"]
    assert (tmp_path / "data.mdb").stat().st_size == 2**40 + 4


def test_shared_memory_is_covered_and_the_scratch_cannot_be_cleared_away(tmp_path):
    (tmp_path / "scratch").mkdir()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        before = snapshot(fill(Path(memory), {"data": "mine"}))
        commands = f"echo new >{memory}/data; echo made >{memory}/more; rm -rf $TMPDIR/*; cat {memory}/*"
        assert shell(tmp_path, commands, TMPDIR=str(tmp_path / "scratch")) == ["new", "made"]
        assert snapshot(memory) == before


def test_what_is_added_to_a_cache_is_kept_and_nothing_else(tmp_path):
    home, work = tmp_path / "home", fill(tmp_path / "work", {"data/mine": "old"})
    fill(home, {".cache/huggingface/hub/models--a/refs/main": "old", ".cache/huggingface/hub/models--a/blob": "old"})
    commands = """cd ~/.cache/huggingface/hub/models--a
        echo new >refs/draft; mv refs/draft refs/main; rm blob; echo second >blob2; cat refs/main
        mkdir -p $OLDPWD/draft/inner; echo download >$OLDPWD/draft/inner/file; mv $OLDPWD/draft ../models--b
        mkdir -p ~/.triton/cache ~/.cache/my-run; echo kernel >~/.triton/cache/k; echo weights >~/.cache/my-run/last.pt
        cd -; echo more >data/added; echo new >data/mine; mkdir models--c; echo weights >last.pt"""
    options = ["-o", tmp_path / "job.yaml", "--keep", "data", "--", "bash", "-ec", commands]
    done = scalecast(work, "measure", *options, HOME=str(home), HF_HOME="", XDG_CACHE_HOME="", TORCH_EXTENSIONS_DIR=".")
    assert done.stderr.startswith("new\n") and done.stderr.splitlines()[-1].startswith(NO_TRAINING)
    hub = "home/.cache/huggingface/hub/"
    assert {name: found[-1] for name, found in snapshot(tmp_path).items() if found[-1]} == {
        hub + "models--a/refs/main": b"old",
        hub + "models--a/blob": b"old",
        hub + "models--a/blob2": b"second\n",
        hub + "models--b/inner/file": b"download\n",
        "home/.triton/cache/k": b"kernel\n",
        "work/data/mine": b"old",
        "work/data/added": b"more\n",
    }
    assert (work / "models--c").is_dir() and not (home / ".cache/my-run").exists()


def test_a_variable_that_names_a_whole_disk_does_not_make_it_a_cache(tmp_path):
    disk, work = fill(tmp_path / "disk", {"out/first.pt": "old"}), fill(tmp_path / "work", {"train.py": ""})
    before = snapshot(disk, but=["triton", "kernel"])
    variables = {"HF_HUB_CACHE": disk, "HF_DATASETS_CACHE": disk, "TRITON_CACHE_DIR": disk / "triton"}
    commands = "cd ../disk; mkdir new triton; touch out/last.pt new/last.pt triton/kernel"
    shell(work, commands, **{name: str(path) for name, path in variables.items()})
    assert snapshot(disk, but=["triton", "kernel"]) == before and (disk / "triton/kernel").exists()


def test_half_a_download_is_not_kept(tmp_path):
    commands = "cd data; echo all >whole; exec 3>half 4>blob.incomplete; echo some >&3; echo some >&4"
    scalecast(
        fill(tmp_path, {"data/mine": ""}),
        "measure",
        "-o",
        "j.yaml",
        "--keep",
        "data",
        "--",
        "bash",
        "-c",
        commands + "; sleep 100 &",
    )
    assert sorted(os.listdir(tmp_path / "data")) == ["blob.incomplete", "mine", "whole"]


def test_a_launcher_whose_daemon_would_start_the_script_is_refused(tmp_path):
    fill(tmp_path, {"bin/srun": "#!/bin/sh\necho submitted"})
    (tmp_path / "bin/srun").chmod(0o755)
    done = scalecast(tmp_path, "measure", "-o", "job.yaml", "--", "srun", "python", PATH=f"{tmp_path}/bin:/bin")
    assert done.returncode == 2 and "--allow-writes" in done.stderr and "submitted" not in done.stderr


def test_where_nothing_can_protect_the_files_the_script_is_not_started(tmp_path):
    # A process has only one tracer, so an outer measurement takes ptrace away from an inner one.
    inner = f"{PROGRAM} measure -o inner.yaml"
    printed = shell(tmp_path, f"{inner} -- touch started || echo $?; ls; {inner} --allow-writes -- touch started || ls")
    assert "--allow-writes" in printed[0] and printed[1] == "2" and printed[2].startswith(NO_TRAINING)
    assert printed[3:] == ["started"]
