"""Fills in a command's placeholders, and runs it in the shell."""

from __future__ import annotations

import math
import os
import re
import select
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .failure import Failure

SHELL_TOKEN = r"""\{(?:split|cwd|node_id)\}|\$[{(]|\\[\\$"]|."""
# What opens a context in the shell, and what closes it.
CLOSERS = {"'": "'", '"': '"', "(": ")", "#": "\n"}
SETS_PYTHONPATH = re.compile(r"(?<![^\s;&|(])PYTHONPATH=(?=[^\s;&|)])")
CHUNK_BYTES = 1 << 20
POLL_SECONDS = 0.2
# Once the command has exited, output may still be on its way, as through `tee`.
GRACE_SECONDS = 0.5


def fill_placeholders(command: str, values: dict[str, str]) -> str:
    """Replace the placeholders, each quoted to suit the place where it stands."""
    if not any(placeholder in command for placeholder in values):
        return command
    pieces = [""]
    contexts = [""]  # the quotes, parentheses and comment that are open, the innermost last
    for token in re.findall(SHELL_TOKEN, command, re.DOTALL):
        context = contexts[-1]
        if token in values:
            token = shell_quote(values[token], context)
        elif token == CLOSERS.get(context):
            contexts.pop()
        elif opens_context(token, pieces[-1], context):
            contexts.append(token.removeprefix("$"))
        pieces.append(token)
    return "".join(pieces)


def opens_context(token: str, previous: str, context: str) -> bool:
    """Tell whether the token opens a quote, a parenthesis or a comment."""
    if context in ("'", "#"):
        return False
    if token == "$(":
        return True
    if context == '"' or previous == "\\":
        return False
    if token == "#":
        return not previous.strip()
    return token in CLOSERS


def shell_quote(value: str, context: str) -> str:
    if re.fullmatch(r"[\w./-]+", value):
        return value
    if context == '"':
        return re.sub(r'[\\$"`]', r"\\\g<0>", value)
    escaped = value.replace("'", "'\\''")
    return escaped if context == "'" else f"'{escaped}'"


def echo_output(process: subprocess.Popen[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Echo the process's stdout and stderr, and yield what came on each, until it exits.

    While the process is quiet, this yields empty bytes at each poll.
    """
    assert process.stdout and process.stderr
    stdout = process.stdout.fileno()
    stderr = process.stderr.fileno()
    sinks = {stdout: sys.stdout.buffer, stderr: sys.stderr.buffer}
    open_streams = [stdout, stderr]
    deadline = math.inf
    is_last_round = False
    while open_streams and not is_last_round:
        # A detached child may hold the pipes open for ever.
        if deadline == math.inf and process.poll() is not None:
            deadline = time.monotonic() + GRACE_SECONDS
        is_last_round = time.monotonic() > deadline

        chunks = {stdout: b"", stderr: b""}
        ready, _, _ = select.select(open_streams, [], [], POLL_SECONDS)
        for stream in ready:
            chunks[stream] = os.read(stream, CHUNK_BYTES)
            sinks[stream].write(chunks[stream])
            sinks[stream].flush()
            if not chunks[stream]:
                open_streams.remove(stream)
        yield chunks[stdout], chunks[stderr]

    while process.returncode is None:
        try:
            process.wait(POLL_SECONDS)
        except subprocess.TimeoutExpired:
            yield b"", b""


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Do what `tempfile` does, which costs a fifth of the step to import, only where needed."""
    path = Path(os.environ.get("TMPDIR") or "/tmp", f"arbor-{os.urandom(8).hex()}").absolute()
    try:
        path.mkdir(mode=0o700)
    except OSError:
        import tempfile

        path = Path(tempfile.mkdtemp(prefix="arbor-"))
    try:
        yield path
    finally:
        try:
            path.rmdir()
        except OSError:
            import shutil

            shutil.rmtree(path, ignore_errors=True)


def find_shell() -> str:
    """Return bash, or else sh. Importing `shutil.which` would cost a tenth of the step."""
    for folder in os.get_exec_path():
        bash = Path(folder, "bash")
        if os.access(bash, os.X_OK) and bash.is_file():
            return str(bash)
    return "/bin/sh"


def run(
    step: str,
    command: str,
    env: dict[str, str],
    on_output: Callable[[bytes, bytes], None] | None = None,
) -> None:
    """Run a step's command in the shell, and fail if it does."""
    if env.get("ARBOR_PYTHON_HOOKS"):  # they keep a study's runs out of the user's trackers
        command = SETS_PYTHONPATH.sub("PYTHONPATH=${ARBOR_PYTHON_HOOKS}:", command)
    with subprocess.Popen(
        [find_shell(), "-c", command],
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        for stdout, stderr in echo_output(process):
            if on_output:
                on_output(stdout, stderr)

    code = process.returncode
    if code:
        name = "evaluation" if step == "score" else step
        ending = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        raise Failure(f"the {name} command {ending}. Its output above may say why.")
