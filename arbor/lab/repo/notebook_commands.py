"""Lets a shell command start a notebook as it would a script: `train.ipynb` runs its cells."""

import re

from arbor import bundled

RUNNER = bundled.STAGES / "run_notebook.py"
RUNNER_VARIABLE = "ARBOR_RUN_NOTEBOOK"  # where a command finds a copy of it

_RUN = f'"${RUNNER_VARIABLE}"'
_TOKEN = re.compile(
    r"""(?P<skipped> \#[^\n]* | \\\n | <<.* )       # also all that follows a here-document's start
    | (?P<operator> [;&|\n] | (?<!=)\( )
    | (?P<word> (?: '[^']*' | "(?:\\.|[^"\\])*" | \\[^\n] | =\( | <(?!<) | [^\s;&|()<'"\\] )+ )
    """,
    re.VERBOSE | re.DOTALL,
)
_NOTEBOOK = re.compile(r"""(?!\w+=|\d*[<>])[^*]*\.ipynb['"]?""", re.IGNORECASE)
# These patterns match the words before the notebook's, each of which is followed by a null.
_START = r"(?:(?:\w+=[^\0]*|env|time|nice|exec|if|then|else|do|\{|timeout\0[^\0]+)\0)*"
_MANAGER = r"(?:uv|poetry|pipenv|pdm|pixi|conda|mamba|micromamba)\0run\0"
_PYTHON = r"(?:[^\0]*/)?python[\d.]*\0(?:-[uOB]+\0)*"
_INSERTED_AFTER = {
    _START: f"python3 {_RUN} --own-python ",
    _START + _MANAGER: f"python {_RUN} ",
    rf"{_START}(?:{_MANAGER}(?:[^\0]+\0)*)?{_PYTHON}": f"{_RUN} ",
}


def with_notebooks_run(command: str) -> str:
    """Put the runner before each notebook that stands where a program or a Python script would."""
    if ".ipynb" not in command.lower():
        return command
    words: list[str] = []  # of the simple command so far

    def rewrite(token: re.Match[str]) -> str:
        if token["operator"]:
            words.clear()
        if not token["word"]:
            return token[0]
        inserted = _runner_after(words) if _NOTEBOOK.fullmatch(token[0]) else ""
        words.append(token[0])
        return inserted + token[0]

    return _TOKEN.sub(rewrite, command)


def _runner_after(words: list[str]) -> str:
    before = "".join(f"{word}\0" for word in words)
    for pattern, inserted in _INSERTED_AFTER.items():
        if re.fullmatch(pattern, before):
            return inserted
    return ""
