"""Runs a notebook's code cells in order, as a script, and never writes to the notebook.

    python run_notebook.py [--own-python] NOTEBOOK [ARGUMENT ...]

As in Jupyter, it starts in the notebook's folder, and prints the value of a cell's last line.
IPython runs the cells if this Python has it. If not, only the commonest magics are understood.
With --own-python, the project's virtual environment runs them, if there is one.
"""

from __future__ import annotations

import ast
import contextlib
import importlib.util
import io
import json
import linecache
import os
import re
import shutil
import subprocess
import sys
import tempfile
import traceback
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

OWN_PYTHON = "--own-python"
ENVIRONMENTS = (".venv", "venv")
# These only change what Jupyter displays, or what it does between two runs of a cell.
FOR_DISPLAY = re.compile(
    r"matplotlib|config|autoreload|aimport|autosave|(re)?load_ext\s+autoreload"
)
MAGIC_LINE = re.compile(r"(?P<indent>\s*)(?P<target>\w+\s*=\s*)?(?P<magic>!.*|%[A-Za-z].*)")
PLACEHOLDER = re.compile(r"\{([^{}]+)\}|\$(\w+)")


class Refused(Exception):
    """The notebook can't be run, and the message says why."""


def main(arguments: list[str]) -> None:
    if arguments[:1] == [OWN_PYTHON]:
        arguments = arguments[1:]
        switch_to_own_python(arguments)
    if not arguments:
        sys.exit("arbor: name the notebook to run.")
    name = arguments[0]
    try:
        cells = list(code_cells(Path(name)))
    except (Refused, OSError) as reason:
        sys.exit(f"arbor: {name} can't be run: {reason}")

    os.chdir(Path(name).absolute().parent)
    sys.path[0] = str(Path.cwd())
    sys.argv = arguments
    os.environ["MPLBACKEND"] = "Agg"  # there is no screen, and a window would wait for ever
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Or else what a cell prints would come after what a later cell's command prints.
        sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as scratch:
        shell = IPythonShell(scratch) if importlib.util.find_spec("IPython") else PlainShell()
        for number, source, may_fail in cells:
            error = shell.run(number, source)
            if isinstance(error, SystemExit) and not error.code:
                return
            if error and not may_fail:
                sys.stdout.flush()
                cause = traceback.format_exception_only(type(error), error)[-1].strip()
                sys.exit(f"arbor: cell {number} of {name} failed: {cause}")


def switch_to_own_python(arguments: list[str]) -> None:
    """Start again in the nearest virtual environment of the repository, if there is one."""
    start = Path(*arguments[:1]).absolute().parent
    for folder in [start, *start.parents]:
        for name in ENVIRONMENTS:
            python = folder / name / "bin/python"
            if python.exists():
                os.environ["PATH"] = f"{python.parent}{os.pathsep}{os.environ['PATH']}"
                os.execv(python, [str(python), __file__, *arguments])
        if (folder / ".git").exists():
            return


def code_cells(path: Path) -> Iterator[tuple[int, str, bool]]:
    """Yield each cell's number among all cells, its source, and whether it may fail."""
    try:
        notebook = json.loads(path.read_bytes())
        kernel = notebook.get("metadata", {}).get("kernelspec", {})
        language = kernel.get("language", "python")
        if "python" not in language.lower():
            raise Refused(
                f"it is written in {language}, and only Python is run directly. "
                f"Run it with its own kernel, as in: papermill --log-output {path} /tmp/run.ipynb"
            )
        for number, cell in enumerate(notebook["cells"], start=1):
            tags = cell.get("metadata", {}).get("tags", [])
            kind = cell.get("cell_type", "code")
            if kind not in ("code", "markdown", "raw"):
                raise Refused(f"the type of cell {number} is not code, markdown or raw.")
            if kind == "code" and "skip-execution" not in tags:
                yield number, "".join(cell.get("source", "")), "raises-exception" in tags
    except ValueError as error:
        raise Refused(f"it is not valid JSON ({error}).") from None
    except (KeyError, TypeError, AttributeError):
        raise Refused("it is no notebook of format 4. Open it in Jupyter, and save it.") from None


def display(*values: object, **_options: object) -> None:
    for value in values:
        if value is not None:
            print(repr(value))


class IPythonShell:
    def __init__(self, scratch: str) -> None:
        from IPython.core.interactiveshell import InteractiveShell
        from traitlets.config import Config

        config = Config()
        config.HistoryManager.enabled = False
        self._shell: Any = InteractiveShell.instance(
            config=config, ipython_dir=scratch, colors="nocolor", xmode="Plain"
        )
        self._shell.displayhook.write_output_prompt = lambda: None
        self._shell.enable_matplotlib = lambda gui=None: (None, "agg")
        # The default gives a command a terminal, and so colours and progress bars.
        self._shell.system = self._shell.system_raw

    def run(self, number: int, source: str) -> BaseException | None:
        self._shell.execution_count = number  # tracebacks name the cell by it
        result = self._shell.run_cell(source, store_history=True)
        error: BaseException | None = result.error_before_exec or result.error_in_exec
        return error


class PlainShell:
    """Runs cells with nothing but the standard library."""

    def __init__(self) -> None:
        self._script = sys.modules["__main__"]  # it must stay alive once it is replaced
        sys.modules["__main__"] = types.ModuleType("__main__")
        self._names = vars(sys.modules["__main__"])
        self._names.update(display=display, _arbor_magic=self._line_magic)

    def run(self, number: int, source: str) -> BaseException | None:
        try:
            self._run_cell(f"<cell {number}>", source)
        except (Exception, SystemExit) as error:  # noqa: BLE001 - it is the cell's outcome
            if not isinstance(error, (Refused, SystemExit)):
                frames = traceback.extract_tb(error.__traceback__)
                own = [frame for frame in frames if frame.filename != __file__]
                cause = traceback.format_exception_only(type(error), error)
                lines = ["Traceback (most recent call last):\n", *traceback.format_list(own)]
                sys.stderr.writelines([*lines, *cause])
            return error
        return None

    def _run_cell(self, name: str, source: str) -> None:
        first_line, _, body = source.lstrip().partition("\n")
        magic, _, argument = first_line.strip().partition(" ")
        if not magic.startswith("%%"):
            self._run_python(name, source)
        elif magic == "%%time":
            self._run_cell(name, f"\n{body}")
        elif magic == "%%capture" and not argument:
            with contextlib.redirect_stdout(io.StringIO()):
                self._run_cell(name, f"\n{body}")
        elif magic in ("%%bash", "%%sh") and not argument:
            subprocess.run([magic[2:]], input=body, text=True, check=True)
        elif magic == "%%writefile" and len(argument.split()) == 1:
            Path(argument.strip()).write_text(body, encoding="utf-8")
        else:
            raise needs_ipython(first_line)

    def _run_python(self, name: str, source: str) -> None:
        linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
        statements = parse_with_magics(name, source).body
        last = statements[-1] if statements else None
        is_shown = isinstance(last, ast.Expr) and not source.rstrip().endswith(";")
        module = ast.Module(statements[:-1] if is_shown else statements, type_ignores=[])
        exec(compile(module, name, "exec", dont_inherit=True), self._names)
        if is_shown and isinstance(last, ast.Expr):
            value = compile(ast.Expression(last.value), name, "eval", dont_inherit=True)
            display(eval(value, self._names))

    def _line_magic(self, line: str, names: dict[str, Any], is_assigned: bool) -> object:
        magic, _, argument = line[1:].partition(" ")
        argument = self._expand(argument.strip(), names)
        if line.startswith("!"):
            return run_in_shell(self._expand(line[1:], names), is_assigned)
        if magic == "pip":
            return run_in_shell(f"'{sys.executable}' -m pip {argument}", is_assigned)
        if magic == "cd":
            os.chdir(Path(argument.strip("'\"")).expanduser())
        elif magic == "env" and (setting := re.fullmatch(r"(\w+)\s*[= ]\s*(.*)", argument)):
            os.environ[setting[1]] = setting[2]
        elif not FOR_DISPLAY.match(line[1:]):
            raise needs_ipython(f"%{magic}")
        return None

    def _expand(self, text: str, names: dict[str, Any]) -> str:
        """Fill in {expression} and $name. As in IPython, an unknown one leaves all to the shell."""

        def value_of(match: re.Match[str]) -> str:
            return str(eval(match[1] or match[2], self._names, names))

        try:
            return PLACEHOLDER.sub(value_of, text)
        except (NameError, SyntaxError):
            return text


def needs_ipython(magic: str) -> Refused:
    return Refused(f"{magic} needs IPython. Install it: {sys.executable} -m pip install ipython")


def parse_with_magics(name: str, source: str) -> ast.Module:
    """Parse a cell. A line is a magic only if Python stops at it, and so never inside a string."""
    lines = re.split(r"\r\n|\r|\n", source)
    while True:
        try:
            return ast.parse("\n".join(lines), name)
        except SyntaxError as error:
            place = min(error.lineno or 1, len(lines)) - 1
            match = MAGIC_LINE.fullmatch(lines[place])
            if not match:
                raise
        magic = match["magic"]
        following = place + 1
        while magic.endswith("\\") and following < len(lines):
            magic = f"{magic[:-1]} {lines[following]}"
            lines[following] = ""
            following += 1
        target = match["target"] or ""
        code = f"_arbor_magic({magic!r}, locals(), {bool(target)})"
        if magic.startswith("%time "):
            code = magic[len("%time ") :].lstrip()
        lines[place] = f"{match['indent']}{target}{code}"


def run_in_shell(command: str, is_assigned: bool) -> list[str] | None:
    """Run a `!` line. As in Jupyter, the notebook goes on if it fails."""
    sys.stdout.flush()
    finished = subprocess.run(
        [shutil.which("bash") or "/bin/sh", "-c", command],
        stdout=subprocess.PIPE if is_assigned else None,
        text=True,
        check=False,
    )
    return finished.stdout.splitlines() if is_assigned else None


if __name__ == "__main__":
    main(sys.argv[1:])
