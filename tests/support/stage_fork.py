"""Runs a step of the stage script in a fork, where a new interpreter would cost ten times more."""

import asyncio
import gc
import os
import signal
import sys
import traceback
import warnings
from contextlib import closing, suppress
from functools import cache

from arbor.lab.compute.logs import LogWriter
from arbor.lab.repo import scaffold
from stages.arbor_stage import scoring, steps

_CHUNK_BYTES = 1 << 16


@cache
def _warm_up():
    """Read a score once, so that each fork finds the imports and patterns ready."""
    output = scoring.Output(scoring.Wanted("score"))
    output.readers["output"].feed(b'loading 1\nscore: 1\n{"score": 1}\n')
    output.parse(final=True)
    output.read()


async def run_step(step, root, env, log, redact, timeout):
    """Return the step's exit code, or None at the time limit."""
    _warm_up()
    reading_end, writing_end = os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pid = os.fork()  # the child uses nothing that another thread may have locked
    if not pid:
        _become_stage_script(step, root, env, writing_end)
    os.close(writing_end)
    has_ended = False
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(_copy_to_log(reading_end, log, redact), timeout)
            has_ended = True
    finally:
        os.close(reading_end)
        if not has_ended:
            os.kill(pid, signal.SIGKILL)
        _, status = os.waitpid(pid, 0)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(status) if has_ended else None


async def _copy_to_log(pipe, log, redact):
    loop = asyncio.get_running_loop()
    chunks = asyncio.Queue()
    loop.add_reader(pipe, lambda: chunks.put_nowait(os.read(pipe, _CHUNK_BYTES)))
    try:
        with closing(LogWriter(log, redact)) as writer:
            while chunk := await chunks.get():
                writer.write(chunk)
    finally:
        loop.remove_reader(pipe)


def _become_stage_script(step, root, env, output):
    exit_code = 1
    try:
        gc.disable()
        os.setsid()
        signal.set_wakeup_fd(-1)
        os.dup2(output, 1)
        os.dup2(output, 2)
        _close_inherited_files()
        sys.stdout = os.fdopen(1, "w", closefd=False)
        sys.stderr = os.fdopen(2, "w", closefd=False)
        os.chdir(root)
        os.environ.clear()
        os.environ.update(env)
        steps.main(root / scaffold.FOLDER, [step])
        exit_code = 0
    except SystemExit as ending:
        exit_code = ending.code
    except BaseException:  # noqa: BLE001 - the child must never return into pytest
        traceback.print_exc()
    finally:
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(exit_code)


def _close_inherited_files():
    """Close all but the standard streams. One of the others is the lock on the journal."""
    highest = max(map(int, os.listdir("/dev/fd")))  # noqa: PTH208
    os.closerange(3, highest + 1)
