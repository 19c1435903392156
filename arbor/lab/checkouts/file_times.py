"""Sets the times of a checkout's files, so that no build tool takes an old build for a fresh one.

Git writes files in the order of their names, and a checkout that is used again keeps the files that
haven't changed. So a committed program, or a cached one, could look newer than its source.
"""

import os
import time
from collections.abc import Iterable
from pathlib import Path

from arbor.lab import untrusted

_STEP_NS = 1_000_000


def make_newest(root: Path, *groups: Iterable[str]) -> None:
    """Make the files of each group newer than those of the groups before, and than all others."""
    moment = time.time_ns()
    for names in groups:
        for name in names:
            status = untrusted.status(root, name)
            if status:
                os.utime(root / name, ns=(status.st_atime_ns, moment), follow_symlinks=False)
        moment += _STEP_NS
