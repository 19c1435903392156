"""Keeps track of the virtual environments that Arbor has made in a host's checkout."""

import json
from pathlib import Path

from arbor.lab.repo import atomic
from arbor.tree import SESSIONS

_FILE = SESSIONS / ".environments.json"  # not in the environment, which task.setup may make anew


def host_environments(repo: Path) -> dict[str, bool]:
    """Return each one's path, and whether the user's own checkout has an environment there."""
    try:
        return dict(json.loads((repo / _FILE).read_bytes()))
    except FileNotFoundError:
        return {}


def note_host_environments(repo: Path, made: list[str], at_home: list[str]) -> None:
    """Add to those of earlier studies, which stay in the checkout."""
    known = {name: name in at_home for name in [*host_environments(repo), *made]}
    if known:
        atomic.write(repo / _FILE, json.dumps(known).encode())
