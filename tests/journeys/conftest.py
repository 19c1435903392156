"""Runs each journey on a machine with bubblewrap, and on one that has only Landlock."""

import os

import pytest

from arbor.lab.sandbox.bubblewrap import Bubblewrap
from arbor.lab.sandbox.landlock import Landlock

BACKENDS = {"bubblewrap": Bubblewrap, "landlock": Landlock}


@pytest.fixture(params=list(BACKENDS), autouse=True)
def backend(request, tmp_path_factory, monkeypatch):
    """Return the name of the sandbox that Arbor must pick, with no setting to tell it."""
    problem = BACKENDS[request.param].probe()
    if problem:
        pytest.skip(problem)
    if request.param == "landlock":
        programs = tmp_path_factory.mktemp("programs")
        (programs / "bwrap").write_text("#!/bin/sh\necho out of reach >&2\nexit 1\n")
        (programs / "bwrap").chmod(0o755)
        monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    return request.param
