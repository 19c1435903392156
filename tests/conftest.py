"""Every test runs in an empty home, with no keys, and reaches loopback only."""

import os
import subprocess
import sys
from unittest.mock import AsyncMock

import pytest

os.environ.pop(
    "PYTHONDONTWRITEBYTECODE", None
)  # DVC starts three times slower without cached bytecode
os.environ.update(
    DVC_NO_ANALYTICS="1", LITELLM_LOCAL_MODEL_COST_MAP="True", GIT_CONFIG_NOSYSTEM="1"
)


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips", action="store_true", help="fail a test that skips, unless it is marked opt_in"
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if (
        report.skipped
        and item.config.getoption("--no-skips")
        and not item.get_closest_marker("opt_in")
    ):
        report.outcome = "failed"
    return report


def pytest_pyfunc_call(pyfuncitem):
    """A test of a program that may call home is run again, by itself, where it can't."""
    if not pyfuncitem.get_closest_marker("offline") or os.environ.get("ARBOR_TEST_OFFLINE"):
        return None
    namespace = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    command = [
        *namespace,
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
        "sh",
        sys.executable,
        "-m",
        "pytest",
    ]
    env = os.environ | {"ARBOR_TEST_OFFLINE": "1"}
    arguments = ["--no-skips", "-q", "--tb=short", pyfuncitem.nodeid]
    done = subprocess.run(
        [*command, *arguments],
        cwd=pyfuncitem.config.rootpath,
        env=env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return True


@pytest.fixture(autouse=True)
def no_rehearsal(request, monkeypatch):
    """It would add a second to each of some hundred studies. Those in a process of their own still have one."""
    if not request.node.get_closest_marker("rehearsed"):
        monkeypatch.setattr("arbor.study.lifecycle.rehearsal.rehearse", AsyncMock())


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(folder / "dvc-site"))
    for name in [
        name
        for name in os.environ
        if name.endswith(("_API_KEY", "_AUTH_TOKEN", "_BASE_URL", "_API_BASE"))
    ]:
        monkeypatch.delenv(name)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")
    return folder
