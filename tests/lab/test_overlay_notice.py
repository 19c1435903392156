"""A machine on which bubblewrap runs, and `unshare` doesn't."""

import os

from arbor.lab.sandbox import supervision
from arbor.lab.sandbox.bubblewrap import Bubblewrap


def test_the_sandbox_says_when_it_has_no_overlays(tmp_path, monkeypatch):
    monkeypatch.setattr(supervision, "why_services_stay_open", lambda *_: "")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    unshare = tmp_path / "unshare"
    unshare.write_text("#!/bin/sh\necho 'write failed /proc/self/uid_map' >&2; exit 1\n")
    unshare.chmod(0o755)
    [limit] = Bubblewrap().limits(network=True)
    assert "no overlays" in limit and "uid_map" in limit

    unshare.write_text("#!/bin/sh\n")
    assert not Bubblewrap().limits(network=True)
