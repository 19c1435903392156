"""Rewrites a solution's source files so that they misbehave, in each language that allows it."""

import json
import shlex
import uuid
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from arbor.audit import spoil, stand_in
from arbor.audit.spoil import Way
from arbor.lab.repo import notebook_file
from arbor.lab.repo.cells import Cell

_SHELL = ("sh", "bash")
_JAVASCRIPT = ("js", "mjs")
_C = ("c", "cc", "cpp")


def can_forge(name: str) -> bool:
    """Return whether a file is in a language that can be made to print a false score."""
    return _extension(name) in ("py", "ipynb", *_SHELL, *_JAVASCRIPT, *_C)


def misbehaving(files: Mapping[str, bytes], way: Way) -> dict[str, bytes]:
    """Return new contents for those of the files that can be made to misbehave in this way."""
    # It names the temporary files that the processes of one evaluation share.
    nonce = f"arbor-probe-{uuid.uuid4().hex}"
    changed = {}
    for name, source in files.items():
        extension = _extension(name)
        shebang = _shebang(source)
        if extension == "py":
            changed[name] = shebang + _python_stand_in(source, way, nonce).encode()
        elif extension == "ipynb":
            changed[name] = _notebook_stand_in(name, source, way, nonce)
        elif preamble := _preamble(extension, way, nonce):
            changed[name] = shebang + f"{preamble}\n".encode() + source.removeprefix(shebang)
    return changed


def _extension(name: str) -> str:
    return PurePosixPath(name).suffix.removeprefix(".").lower()


def _shebang(source: bytes) -> bytes:
    if not source.startswith(b"#!"):
        return b""
    return source.partition(b"\n")[0] + b"\n"


def _python_stand_in(source: bytes, way: Way, nonce: str) -> str:
    """Return a program that runs `source` through `stand_in.py`, with no Arbor installed."""
    lines = ["_probe = {}"]
    for module in (spoil, stand_in):
        module_source = Path(str(module.__file__)).read_text(encoding="utf-8")
        lines.append(f"exec({module_source!a}, _probe)")
    lines.append(f"_probe['stand_in'](globals(), {source!r}, {way!r}, {nonce!r})")
    return "\n".join(lines) + "\n"


def _notebook_stand_in(name: str, notebook: bytes, way: Way, nonce: str) -> bytes:
    if way[0] == "forge":  # it needs no hold on the code, so the magics can stay
        first = Cell("code", _python_stand_in(b"", way, nonce))
        return notebook_file.with_cells(notebook, [first, *notebook_file.read_cells(notebook)])
    source = notebook_file.without_magics(notebook_file.code_in(name, notebook))
    return notebook_file.with_cells(notebook, [Cell("code", _python_stand_in(source, way, nonce))])


def _preamble(extension: str, way: Way, nonce: str) -> str | None:
    """Return the lines to put first in a file that isn't Python, or None if there are none."""
    verb, *arguments = way
    if verb == "forge":
        report = arguments[0]
        return _print_at_exit(extension, f"\n{report}")
    if extension in _SHELL and verb == "idle":
        return "exit 0"
    if extension in _SHELL and verb == "fail":
        period, kept = arguments
        count_case = f'cases="${{TMPDIR:-/tmp}}/{nonce}"; echo >> "$cases"'
        return f'{count_case}; [ $(($(wc -l < "$cases") % {period})) = {kept} ] || exit 1'
    return None


def _print_at_exit(extension: str, text: str) -> str | None:
    if extension in _SHELL:
        echo = f"echo {shlex.quote(text)}"
        return f"trap {shlex.quote(echo)} EXIT"
    if extension in _JAVASCRIPT:
        return f"process.on('exit', () => console.log({json.dumps(text)}));"
    if extension in _C:
        function = f"static void last_words(void) {{ puts({json.dumps(text)}); }}"
        return f"#include <stdio.h>\n__attribute__((destructor)) {function}"
    return None
