"""A tiny project to run real studies on. Its score is a sum of numbers in files, and ideas are shell commands."""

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
from arbor.tree.session import Session
from arbor.views.data.headline import headline
from arbor.views.data.overview import with_nodes
from tests.support.commands import run_arbor

BIN = Path(sys.executable).parent
needs_sandbox = pytest.mark.needs_sandbox

# Each split scores 50 plus the numbers in src/*.txt and in src/*.<split>.
EVAL = """cat src/*.txt src/*.$1 2>/dev/null | awk '{sum += $1} END {print "score: " 50 + sum}'\n"""


def merged(base, more):
    """Nested dictionaries, the second on top."""
    both = {
        key: merged(base[key], more[key])
        for key in base
        if isinstance(base[key], dict) and isinstance(more.get(key), dict)
    }
    return base | more | both


class Project:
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
        """A project that is there already."""
        project = cls.__new__(cls)
        project.path, project.config = path, yaml.safe_load((path / "arbor.yaml").read_text())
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
        """Runs a study in this process, and returns its tree."""
        self.configure(ideas=list(ideas), **config)
        return asyncio.run(running.run(self.settings(), name, listener=listener)).load()

    def resume(self, *overrides, name="x", listener=None):
        session = self.session(name)
        settings = stored_settings(
            session.load(), Invocation(cwd=self.path, overrides=list(overrides))
        )
        return asyncio.run(running.run(settings, resume=session, listener=listener)).load()

    def start(self, *args, **options):
        """`arbor ARGS` in a process of its own."""
        env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        return subprocess.Popen(
            [BIN / "arbor", *args], cwd=self.path, env=env, text=True, **streams | options
        )

    def arbor(self, *args):
        """Run `arbor ARGS`. Return the exit code, and all that it printed."""
        return run_arbor(args, self.path, {"PATH": f"{BIN}:{os.environ['PATH']}"})

    def on_trunk(self, path, name="x"):
        return self.git("show", f"research/{name}/trunk:{path}")

    def experiments(self):
        """Each experiment's score, as plain `dvc exp show` lists it."""
        shown = subprocess.run(
            [BIN / "dvc", "exp", "show", "--json"], cwd=self.path, check=True, capture_output=True
        )
        found = {}
        for experiment in json.loads(shown.stdout)[1]["experiments"] or []:
            metrics = (experiment["revs"][0].get("data") or {}).get("metrics", {})
            found[experiment["name"]] = (
                metrics.get(".arbor-eval/metrics.json", {}).get("data", {}).get("score")
            )
        return found

    def users_state(self):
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
    """Return what `arbor show --json` prints, without the intervals."""
    return with_nodes(tree, headline(tree))


def outcomes(tree):
    return {node.id: (node.status, node.dev) for node in tree.walk()}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
