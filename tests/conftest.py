"""Every test runs in an empty home, with no keys, and reaches loopback only.

Unless it is marked `real` or `journey`, its studies run on the twins of `support/twins.py`.
"""

import gc
import os
import subprocess
import sys
from unittest.mock import AsyncMock

import pytest

# DVC starts three times slower without cached bytecode.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ.update(
    DVC_NO_ANALYTICS="1", LITELLM_LOCAL_MODEL_COST_MAP="True", GIT_CONFIG_NOSYSTEM="1"
)

# These test the evaluator and the sandbox themselves, or the files that real ones leave.
_REAL_FOLDERS = ("conformance", "examples", "journeys", "lab", "released")
_KEY_SUFFIXES = ("_API_KEY", "_AUTH_TOKEN", "_BASE_URL", "_API_BASE")


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips", action="store_true", help="fail a test that skips, unless it is marked opt_in"
    )


def pytest_configure():
    # As in the `arbor` command. By default, Python scans litellm's objects again and again.
    gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()  # what has been imported by now is never garbage


def pytest_runtest_setup(item):
    from arbor.lab.sandbox.bubblewrap import Bubblewrap

    if item.get_closest_marker("needs_sandbox") and Bubblewrap.probe():
        pytest.skip(f"needs the sandbox: {Bubblewrap.probe()}")


def pytest_xdist_auto_num_workers():
    """Start one worker more than there are cores, since some tests wait for a time limit."""
    return (os.cpu_count() or 1) + 1


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    must_run = item.config.getoption("--no-skips") and not item.get_closest_marker("opt_in")
    if report.skipped and must_run:
        report.outcome = "failed"
    return report


def pytest_pyfunc_call(pyfuncitem):
    """Run a test of a program that may call home again, by itself, where it can't."""
    if not pyfuncitem.get_closest_marker("offline") or os.environ.get("ARBOR_TEST_OFFLINE"):
        return None
    namespace = ["unshare", "--net"]
    if os.geteuid():
        namespace.append("--map-root-user")
    with_loopback = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    test = [sys.executable, "-m", "pytest", "--no-skips", "-q", "--tb=short", pyfuncitem.nodeid]
    done = subprocess.run(
        [*namespace, *with_loopback, *test],
        cwd=pyfuncitem.config.rootpath,
        env=os.environ | {"ARBOR_TEST_OFFLINE": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return True


@pytest.fixture(autouse=True)
def tier(request, monkeypatch):
    from tests.support import twins

    marks = {mark.name for mark in request.node.iter_markers()}
    folder = request.node.path.parent.name
    if folder not in _REAL_FOLDERS and not marks & {"real", "journey"}:
        keep_sandbox = "needs_sandbox" in marks
        twins.install(monkeypatch, keep_sandbox, keep_hydra=folder == "config")
    # A rehearsal would add a second to each of hundreds of studies.
    if not marks & {"rehearsed", "journey"}:
        monkeypatch.setattr("arbor.measure.rehearsal.Rehearsal.run", AsyncMock())


@pytest.fixture(autouse=True)
def nothing_was_said():
    """A command says a warning once, and tests run many commands in one process."""
    from arbor.cli import once

    once.forget()


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(folder / "dvc-site"))
    for name in list(os.environ):
        if name.endswith(_KEY_SUFFIXES):
            monkeypatch.delenv(name)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")
    return folder
