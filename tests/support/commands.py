"""Runs the `arbor` command in a fork of the test's process, which has imported it already."""

import gc
import importlib
import os
import pkgutil
import signal
import sys
import tempfile
import traceback
import warnings
from functools import cache

from arbor import cli
from arbor.cli import operations


@cache
def _import_commands():
    """Import here, once, what each fork would import anew."""
    cli.build()
    for module in pkgutil.iter_modules(operations.__path__, f"{operations.__name__}."):
        importlib.import_module(module.name)


class ForkedArbor:
    """A running `arbor` command, with no terminal and no input. Its `with` block ends it."""

    def __init__(self, args, cwd, env):
        _import_commands()
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - closed when the block ends
        self._has_ended = False
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self.pid = os.fork()  # the other threads are servers, which the child doesn't use
        if not self.pid:
            _become_arbor(args, cwd, env, self._output.fileno())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if not self._has_ended:
            self.send_signal(signal.SIGKILL)
            self.wait()
        self._output.close()

    def send_signal(self, number):
        os.kill(self.pid, number)

    def wait(self):
        """Return the exit code, and all that it printed."""
        _, status = os.waitpid(self.pid, 0)
        self._has_ended = True
        self._output.seek(0)
        return os.waitstatus_to_exitcode(status), self._output.read().decode(errors="replace")


def _become_arbor(args, cwd, env, output):
    exit_code = 1
    try:
        gc.freeze()  # or the collector would copy every page of the parent's
        os.chdir(cwd)
        os.environ.update(env)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(output, 1)
        os.dup2(output, 2)
        sys.stdin = os.fdopen(0, closefd=False)
        sys.stdout = os.fdopen(1, "w", buffering=1, closefd=False)
        sys.stderr = os.fdopen(2, "w", buffering=1, closefd=False, errors="backslashreplace")
        sys.argv = ["arbor", *map(str, args)]
        cli.main()
        exit_code = 0
    except SystemExit as ending:
        exit_code = ending.code or 0
    except BaseException:  # noqa: BLE001 - the child must never return into pytest
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(exit_code)
