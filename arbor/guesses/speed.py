"""Guesses which files define the work that `arbor bench speed` times."""

import posixpath
import re
from collections.abc import Container

from arbor.guesses.commands import scripts, words

_BENCHMARK_SCRIPT = re.compile(r"(.*[/_])?(bench|perf|timing|workload)[^/]*|(.*/)?bench\w*/.*")


def fixtures(
    run: str, test: str, inputs: list[str], files: Container[str], code: Container[str]
) -> list[str]:
    """Guess from the timed command and the tests' which files define the work but don't do it.

    They are the inputs, the tests, and any timed script that is named like a benchmark. `files`
    are the project's, and `code` those that are source code. The guess is saved as
    `task.protected`, and `--protect` adds to it.
    """
    timed_scripts = set(scripts(run, files))
    arguments = [posixpath.normpath(word) for word in [*words(run), *words(test)]]

    data = {name for name in [*arguments, *inputs] if name in files and name not in code}
    tests = set(scripts(test, files))
    benchmark_scripts = {name for name in timed_scripts if _BENCHMARK_SCRIPT.fullmatch(name)}
    untimed = (data | tests) - timed_scripts
    return sorted(untimed | benchmark_scripts)
