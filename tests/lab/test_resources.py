"""No command takes the memory or the disk from the study, and a study leaves a plain folder."""

import asyncio
import os
import shutil
import stat
import subprocess
import sys

import psutil
import pytest

from arbor.lab.compute import watchdog
from arbor.lab.compute.logs import LARGEST_LOG
from arbor.lab.compute.processes import run_logged
from tests.support.labs import DEV_ONLY
from tests.support.projects import BIN, EVAL, Project, outcomes

WIN = "echo 1 > src/a.txt"
GROW = """import time
held = []
for _ in range({steps}):
    held.append(b'x' * 10**7)
    time.sleep(0.03)
time.sleep(1)"""


def run(argv, folder, **options):
    return asyncio.run(
        run_logged(
            argv, cwd=folder, env=dict(os.environ), log=folder / "log", redact=str, **options
        )
    )


@pytest.fixture
def small_memory(monkeypatch):
    """A machine with 300 MB for the processes of this test."""

    def free():
        held = [
            child.memory_info().rss
            for child in psutil.Process().children()
            if "grow" in str(child.cmdline())
        ]
        return 300 * 10**6 - sum(held)

    monkeypatch.setattr(watchdog, "free_memory", free)


def test_a_log_keeps_its_start_and_its_end(tmp_path):
    assert (
        run(["sh", "-c", "echo first; yes $(seq 300) | head -c 40000000; echo last"], tmp_path) == 0
    )
    text = (tmp_path / "log").read_text()
    assert len(text) <= LARGEST_LOG
    assert text.startswith("first\n") and text.endswith("last\n")
    assert text.count("left out") == 1


def test_a_command_that_keeps_taking_memory_is_stopped(tmp_path, small_memory):
    with pytest.raises(watchdog.Exhausted, match="memory"):
        run(
            [sys.executable, "-c", GROW.format(steps=80), "grow"],
            tmp_path,
            watchdog=watchdog.Watchdog(tmp_path, []),
        )


def test_a_command_that_takes_most_of_the_memory_and_no_more_runs_on(tmp_path, small_memory):
    command = [sys.executable, "-c", GROW.format(steps=22), "grow"]
    assert run(command, tmp_path, watchdog=watchdog.Watchdog(tmp_path, [])) == 0


def test_a_containers_limit_counts_and_its_file_cache_does_not(tmp_path, monkeypatch):
    for name, text in {
        "max": "1000",
        "current": "900",
        "stat": "anon 500\nactive_file 100\ninactive_file 300",
    }.items():
        (tmp_path / f"memory.{name}").write_text(text)
    monkeypatch.setattr(watchdog, "_own_cgroups", lambda: [tmp_path])
    assert watchdog.free_memory() == 500


@pytest.mark.skipif(
    subprocess.run(["sh", "-c", "unshare -rm true"], capture_output=True).returncode != 0,
    reason="needs namespaces",
)
def test_a_command_that_fills_the_disk_fails_its_node_and_the_study_goes_on(tmp_path):
    fill = "cat /dev/zero > $TMPDIR/zeros"
    project = Project(
        tmp_path / "repo", {"eval.sh": f"sh src/first.sh\n{EVAL}", "src/first.sh": ""}
    )
    project.configure(ideas=[f"{fill}; {WIN}", f"echo '{fill}' > src/first.sh; {WIN}", WIN])
    project.configure(git={"workspace_dir": str(tmp_path / "small")}, task=DEV_ONLY)
    (tmp_path / "small").mkdir()
    script = (
        f"mount -t tmpfs -o size=80m tmpfs {tmp_path}/small && {BIN}/arbor run --yes --run-name x"
    )
    subprocess.run(
        ["unshare", "-rm", "sh", "-c", script],
        cwd=project.path,
        stdin=subprocess.DEVNULL,
        check=True,
    )

    tree = project.session().load()
    assert outcomes(tree) == {"1": ("failed", None), "2": ("failed", None), "3": ("merged", 51)}
    assert all("filled the disk" in tree.nodes[name].reason for name in "12")


def test_a_finished_study_leaves_only_what_can_be_copied_and_deleted(tmp_path, home):
    mess = (
        f"ln -s {home} home; ln -s gone dangling; mkfifo pipe; "
        "mkdir closed; touch closed/a; chmod 0 closed/a closed"
    )
    project = Project(tmp_path / "repo", task=DEV_ONLY)
    project.run(f"cd $ARBOR_TOOLBOX; echo kept > notes; {mess}")
    folder = project.session().path
    for path in folder.rglob("*"):
        mode = path.lstat().st_mode
        needed = 0o700 if stat.S_ISDIR(mode) else 0o400
        assert mode & needed == needed, path
        assert stat.S_ISDIR(mode) or stat.S_ISREG(mode), path
    assert (shutil.copytree(folder, tmp_path / "copy") / "toolbox/notes").read_text() == "kept\n"
