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


def run_arbor(args, cwd, env):
    """Return the exit code, and all that it printed. It has no terminal and no input."""
    _import_commands()
    with tempfile.TemporaryFile() as output:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pid = os.fork()  # the other threads are servers, which the child doesn't use
        if not pid:
            _become_arbor(args, cwd, env, output.fileno())
        try:
            _, status = os.waitpid(pid, 0)
        except BaseException:  # the test has run out of time
            os.kill(pid, signal.SIGKILL)
            raise
        output.seek(0)
        return os.waitstatus_to_exitcode(status), output.read().decode(errors="replace")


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
