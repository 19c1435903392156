"""Says what Arbor has withheld from a baseline that failed, and which setting opens it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from arbor.lab.lab import Lab
from arbor.lab.sandbox.environment import trusted_environment
from arbor.lab.sandbox.toolchains import files_with_credentials

_PATH = re.compile(r"""(?<![\w.~])~?/[^\s'"`:,;()<>\[\]]+""")
_STAND_IN_HOME = re.compile(r".*/\.arbor-caches/HOME|~")
_MOST_NAMED = 8


def hints(lab: Lab, error: str) -> list[str]:
    """`error` ends in the last lines that the evaluation printed."""
    if "sandbox.deny." in error:  # the supervisor has named the cause
        return []
    paths = list(dict.fromkeys(_withheld_paths(lab, error))) if lab.sandbox.sealed else []
    if paths:
        return [
            f"The sandbox withholds {path}. If it is needed, add it to sandbox.readable."
            for path in paths[:3]
        ]
    return [*_on_files(lab, error), *_on_secrets(lab, error)]


def _withheld_paths(lab: Lab, error: str) -> Iterator[Path]:
    for text in _PATH.findall(error):
        path = Path(_STAND_IN_HOME.sub(lambda _: str(Path.home()), text.rstrip("."), count=1))
        if os.path.exists(path) and lab.boundaries.is_closed_by_default(path.resolve()):  # noqa: PTH110
            yield path


def _on_files(lab: Lab, error: str) -> Iterator[str]:
    is_landlock = lab.sandbox.sealed and not lab.sandbox.mounts
    if "Read-only file system" in error or (
        "Permission denied" in error and not lab.sandbox.sealed
    ):
        yield (
            "Evaluations can't write to protected files, large inputs, or outside the repository and your home. "
            "Delete a large output that your own run left, or list the real inputs in task.data. "
            "A folder elsewhere goes in sandbox.writable."
        )
    elif is_landlock and ("Permission denied" in error or "EACCES" in error):
        yield (
            "Under Landlock, commands write only to their checkout, $TMPDIR and sandbox.writable, and held-out runs "
            "not even to the last. So use $TMPDIR and not /tmp. Your own checkout can't be read, so use relative "
            "paths, and give an editable install that isn't found its folder in task.vars.PYTHONPATH. "
            "bubblewrap has none of these limits."
        )
    elif "No such file" in error or "not found" in error or "Permission denied" in error:
        elsewhere = (
            " In your home folder and /tmp, they see toolchains, caches and sandbox.readable."
        )
        yield (
            "Evaluations see committed files and task.data. Only test and final runs see task.hidden."
            + (elsewhere if lab.sandbox.sealed else "")
        )


def _on_secrets(lab: Lab, error: str) -> Iterator[str]:
    """A library seldom names the variable that it missed, so all are listed, the likeliest first."""
    names = sorted(set(trusted_environment(lab.config)) - set(lab.env))
    names.sort(key=lambda name: name.partition("_")[0].lower() not in error.lower())
    if names:
        more = ", and others" if len(names) > _MOST_NAMED else ""
        yield (
            f"Arbor withheld these variables, which look like secrets: {', '.join(names[:_MOST_NAMED])}{more}. "
            "If the evaluation needs one, add its name to task.env."
        )
    if (lab.repo / lab.config.task.folder / ".env").exists():
        yield "Commands don't get your .env file. If they need a variable of it, export that and name it in task.env."
    if lab.sandbox.sealed:
        for path in files_with_credentials(lab.env, Path.home()):
            if lab.boundaries.is_closed_by_default(path.resolve()):
                yield f"The sandbox withholds {path}, which seems to hold a password. To open it: sandbox.readable."
