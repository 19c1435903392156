"""Errors that a user can act on. Each message names the cause and the way out."""

import errno
import tempfile
import traceback

from arbor.text import one_line


class ArborError(Exception):
    """The study failed, and can be resumed.

    `public` is the message that an agent may be told. It quotes nothing held out.
    """

    exit_code = 1

    def __init__(self, message: str = "", *, public: str | None = None) -> None:
        super().__init__(message)
        self.public = public or message


class UsageError(ArborError):
    """The command, the config or the repository must change first."""

    exit_code = 2


class StudyEnded(UsageError):
    """The study was aborted or closed, which cancels the work in flight and refuses any more."""


class LabError(ArborError):
    """Git, DVC or the machine failed, and not the idea under test.

    It stops the study, and is never a verdict.
    """


class NoScore(LabError):
    """Code that must score, such as the baseline or trunk, did not."""


class NeedsPerson(ArborError):
    """The study waits for measurements that a person enters. Nothing has failed."""

    exit_code = 0


class OverBudget(ArborError):
    """The next step would pass a limit."""


class NodeOverBudget(OverBudget):
    """The limit is one node's own, so the study can go on."""


def explained(error: Exception) -> ArborError:
    """Return any exception as an `ArborError`. An unexpected one has its traceback logged."""
    if isinstance(error, ArborError):
        return error
    if isinstance(error, OSError):
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return LabError(f"The disk is full ({error}). Free some space, and resume.")
        return LabError(str(error))
    advice = f"This is a fault in Arbor; the details are in {_log_traceback(error)}"
    return LabError(f"Unexpected {one_line(repr(error), width=200)}. {advice}", public=advice)


def _log_traceback(error: Exception) -> str:
    """Write the traceback to a new temporary file, and return its path."""
    with tempfile.NamedTemporaryFile(
        "w", prefix="arbor-", suffix=".log", delete=False, errors="replace"
    ) as log:
        traceback.print_exception(error, file=log)
    return log.name
