"""A tiny project to run studies on.

Its score is a sum of numbers in files, and its ideas are shell commands.
"""

import asyncio
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from arbor.config.loading.compose import compose
from arbor.config.settings import Invocation
from arbor.study.lifecycle import running
from arbor.study.lifecycle.resuming import stored_settings
from arbor.tree.session import Session, find_session
from arbor.views.data.headline import headline
from arbor.views.data.overview import with_nodes
from tests.support.commands import ForkedArbor

BIN = Path(sys.executable).parent
needs_sandbox = pytest.mark.needs_sandbox
# Runs a test on the twins, and in `make test-all` once more on the real evaluator and DVC.
also_real = pytest.mark.parametrize(
    "tier",
    ["twins", pytest.param("real", marks=[pytest.mark.real, pytest.mark.heavy])],
    indirect=True,
)

# Each split scores 50 plus the numbers in src/*.txt and in src/*.<split>.
EVAL = """cat src/*.txt src/*.$1 2>/dev/null | awk '{sum += $1} END {print "score: " 50 + sum}'
"""


def merged(base, more):
    """Return two nested dictionaries as one, with the second on top."""
    result = dict(base)
    for key, value in more.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            result[key] = merged(base[key], value)
        else:
            result[key] = value
    return result


def _search_path():
    return {"PATH": f"{BIN}:{os.environ['PATH']}"}


class Project:
    """A git repository with an `arbor.yaml`.

    Its studies use the margin gate and one slot, so that their outcomes are easy to foretell.
    """

    def __init__(self, path, files=None, ignored=None, **config):
        self.path = Path(path)
        self.path.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "--initial-branch=main")
        self.write(
            {
                "eval.sh": EVAL,
                "src/base.txt": "0\n",
                ".gitignore": "/arbor.yaml\n*.json\n",
                **(files or {}),
            }
        )
        with (self.path / ".gitignore").open("a") as file:
            file.writelines(f"/{name}\n" for name in ignored or {})
        self.write(ignored or {})
        self.git("add", "-A")
        self.git("commit", "-qm", "Start")
        self.config = {
            "task": {
                "goal": "Raise the score",
                "eval": {"dev": "sh eval.sh dev", "test": "sh eval.sh test"},
            },
            "strategist": {"kind": "none"},
            "executor": {"kind": "command", "command": 'sh -c "$ARBOR_HYPOTHESIS"'},
            "gate": {"kind": "margin"},
            "coordinator": {"parallel": 1},
        }
        self.configure(**config)

    @classmethod
    def at(cls, path):
        """Return a project that is there already."""
        project = cls.__new__(cls)
        project.path = path
        file = path / "arbor.yaml"
        project.config = yaml.safe_load(file.read_text()) if file.exists() else {}
        return project

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)

    def configure(self, **config):
        self.config = merged(self.config, config)
        self.write({"arbor.yaml": yaml.safe_dump(self.config)})

    def git(self, *args):
        return subprocess.run(
            ["git", *args], cwd=self.path, check=True, capture_output=True, text=True
        ).stdout.strip()

    def session(self, name="x"):
        return Session(self.path / ".arbor/sessions" / name)

    def events(self, name="x"):
        return list(self.session(name).reader().read()) if self.session(name).has_started else []

    def settings(self, *overrides):
        return compose(Invocation(cwd=self.path, overrides=list(overrides)))

    def run(self, *ideas, name="x", listener=None, **config):
        """Run a study in this process, and return its tree."""
        self.configure(ideas=list(ideas), **config)
        return asyncio.run(running.run(self.settings(), name, listener=listener)).load()

    def resume(self, *overrides, name="x", listener=None):
        session = self.session(name)
        settings = stored_settings(
            session.load(), Invocation(cwd=self.path, overrides=list(overrides))
        )
        return asyncio.run(running.run(settings, resume=session, listener=listener)).load()

    def start(self, *args, **options):
        """Start the real program as `arbor ARGS`. It never runs on the twins."""
        env = os.environ | _search_path()
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        return subprocess.Popen(
            [BIN / "arbor", *args], cwd=self.path, env=env, text=True, **streams | options
        )

    def fork(self, *args):
        """Start `arbor ARGS` in a fork of this process, for a `with` block."""
        return ForkedArbor(args, self.path, _search_path())

    def arbor(self, *args):
        """Run `arbor ARGS`. Return the exit code, and all that it printed."""
        with self.fork(*args) as command:
            return command.wait()

    def on_trunk(self, path, name="x"):
        return self.git("show", f"research/{name}/trunk:{path}")

    def experiments(self):
        """Return each experiment's score, as plain `dvc exp show` lists it."""
        shown = subprocess.run(
            [BIN / "dvc", "exp", "show", "--json"], cwd=self.path, check=True, capture_output=True
        )
        scores = {}
        for experiment in json.loads(shown.stdout)[1]["experiments"] or []:
            data = experiment["revs"][0].get("data") or {}
            metrics_file = data.get("metrics", {}).get(".arbor-eval/metrics.json", {})
            scores[experiment["name"]] = metrics_file.get("data", {}).get("score")
        return scores

    def users_state(self):
        """Return what a study must leave as it is: the index, the branch and the like."""
        index = (self.path / ".git/index").read_bytes()
        facts = [
            ("rev-parse", "HEAD"),
            ("branch", "--show-current"),
            ("stash", "list"),
            ("config", "--local", "-l"),
        ]
        return [
            index,
            *(self.git(*args) for args in facts),
            self.git("--no-optional-locks", "status", "--porcelain"),
        ]


def summary(tree):
    """Return what `arbor show --json` prints."""
    return with_nodes(tree, headline(tree, find_session(Path(tree.repo), tree.run)))


def outcomes(tree):
    return {node.id: (node.status, node.dev) for node in tree.walk()}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
