"""The GitHub Action's script, in replicas of what actions/checkout leaves on a runner."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.projects import BIN, EVAL, Project, needs_sandbox

ROOT = Path(__file__).parents[2]
INPUTS = yaml.safe_load((ROOT / "action.yml").read_text())["inputs"]
# It stands in for Arbor where only the choice of the commits is tested.
RECORDER = """#!/bin/sh
for last; do :; done
case "$*" in *--direct*) start=$2 ;; *) start=$(git merge-base "$2" "$3") || exit 2 ;; esac
git log --no-walk=unsorted --format=%s "$2" | tr '\\n' , > "$last/verdict.md"
git log -1 --format=%s "$start" | tr '\\n' , >> "$last/verdict.md"
git log -1 --format=%s "$3" | tr '\\n' , >> "$last/verdict.md"
git log -1 --format=%s >> "$last/verdict.md"
"""


def git(folder, *args):
    done = subprocess.run(["git", *args], cwd=folder, check=True, capture_output=True, text=True)
    return done.stdout.strip()


class Request:
    """A pull request that was opened before main gained 10, and the runner of its check."""

    def __init__(self, folder, from_fork, change, prepare=lambda project: None):
        self.folder = folder
        self.upstream = Project(
            folder / "org/p",
            {"eval.sh": EVAL.replace("src/*.txt", "*/*.txt")},
            task={"metric": {"exact": True}},
            gate={"max_repeats": 1},
        )
        prepare(self.upstream)
        self.upstream.git("add", "-f", "arbor.yaml")
        self.upstream.git("commit", "-qm", "opened")
        self.stale_base = self.upstream.git("rev-parse", "main")

        # A fork's request comes from its own main, and reaches upstream only as refs/pull/.
        git(folder, "clone", "-q", "org/p", "me/p")
        author = Project.at(folder / "me/p")
        change(author)
        author.git("commit", "-qm", "request")
        self.head = author.git("rev-parse", "HEAD")
        self.head_repository = "me/p" if from_fork else "org/p"
        author.git("push", "-q", "origin", "HEAD:refs/pull/1/head")
        if not from_fork:
            author.git("push", "-q", "origin", "HEAD:refs/heads/request")

        self.move_main("gained")
        self.upstream.git("switch", "-q", "--detach")
        self.upstream.git("merge", "-q", "--no-ff", "-m", "merged", self.head)
        self.upstream.git("update-ref", "refs/pull/1/merge", "HEAD")
        self.merge = self.upstream.git("rev-parse", "HEAD")
        self.upstream.git("switch", "-q", "main")
        self.runner = folder / "runner"

    def move_main(self, name):
        self.upstream.write({f"src/{name}.txt": "10\n"})
        self.upstream.git("add", "src")
        self.upstream.git("commit", "-qm", name)

    def check_out(self, repository="org/p", branch=None, whole=False):
        git(self.folder, "init", "-q", "runner")
        git(self.runner, "remote", "add", "origin", f"file://{self.folder}/{repository}")
        refspecs = [f"+{self.merge}:refs/remotes/pull/1/merge"]
        target = ["refs/remotes/pull/1/merge"]
        if branch:
            refspecs = [f"+refs/heads/{branch}*:refs/remotes/origin/{branch}*"]
            target = ["-B", branch, f"refs/remotes/origin/{branch}"]
        options = ["--no-tags", "--prune", "--no-recurse-submodules"]
        if whole:
            refspecs.append("+refs/heads/*:refs/remotes/origin/*")
        else:
            options.append("--depth=1")
        git(self.runner, "-c", "protocol.version=2", "fetch", *options, "origin", *refspecs)
        git(self.runner, "checkout", "--force", *target)

    def act(self, arbor=None, **variables):
        """Run the script, and return its exit code and the job's summary."""
        if not arbor:
            arbor = self.folder / "recorder"
            arbor.write_text(RECORDER)
            arbor.chmod(0o755)
        request = {
            "base": {"sha": self.stale_base},
            "head": {"sha": self.head, "repo": {"full_name": self.head_repository}},
        }
        (self.folder / "event.json").write_text(json.dumps({"pull_request": request}))
        summary = self.folder / "summary"
        summary.write_text("")
        env = {
            "ARBOR": arbor,
            "BASE": INPUTS["base"]["default"],
            "HEAD": INPUTS["head"]["default"].replace("${{ github.sha }}", self.merge),
            "REQUIRE_GAIN": INPUTS["require-gain"]["default"],
            "RUNNER_TEMP": self.folder,
            "GITHUB_EVENT_NAME": "pull_request",
            "GITHUB_EVENT_PATH": self.folder / "event.json",
            "GITHUB_REPOSITORY": "org/p",
            "GITHUB_BASE_REF": "main",
            "GITHUB_SHA": self.merge,
            "GITHUB_STEP_SUMMARY": summary,
            "GITHUB_OUTPUT": self.folder / "output",
        }
        checked_out = git(self.runner, "status", "--branch", "--porcelain=2")
        script = ["bash", ROOT / "action.sh"]
        done = subprocess.run(script, cwd=self.runner, env={**os.environ, **env, **variables})
        assert git(self.runner, "status", "--branch", "--porcelain=2") == checked_out
        return done.returncode, summary.read_text().strip()


def adds(points):
    def change(author):
        author.write({"src/request.txt": f"{points}\n"})
        author.git("add", "src")

    return change


@pytest.mark.parametrize("from_fork", [False, True])
def test_a_request_is_compared_with_the_commit_that_it_was_merged_into(tmp_path, from_fork):
    request = Request(tmp_path, from_fork, adds(1))
    request.check_out()
    # The base, what head is compared with, head, and what is checked out meanwhile.
    assert request.act() == (0, "gained,gained,merged,gained")
    assert request.act(BASE=request.stale_base) == (0, "gained,gained,merged,gained")
    request.move_main("later")
    assert request.act(BASE="main") == (0, "later,gained,merged,later")
    assert request.act(HEAD=request.head) == (0, "later,opened,request,later")


def test_in_a_checkout_of_the_fork_the_base_is_never_the_forks_own_main(tmp_path):
    request = Request(tmp_path, True, adds(1))
    request.check_out("me/p", branch="main")
    for base in ("", "main", "origin/main"):
        assert request.act(BASE=base, HEAD="HEAD") == (0, "gained,opened,request,gained")


def test_a_whole_clone_stays_whole_and_no_error_passes_for_a_verdict(tmp_path):
    request = Request(tmp_path, False, adds(1))
    request.check_out(whole=True)
    assert request.act(BASE="main") == (0, "gained,gained,merged,gained")
    assert git(request.runner, "rev-parse", "--is-shallow-repository") == "false"

    assert request.act(BASE="nowhere") == (2, "")
    assert request.act(GITHUB_EVENT_NAME="pull_request_target") == (2, "")
    assert request.act(GITHUB_EVENT_NAME="push", GITHUB_BASE_REF="") == (2, "")
    assert request.act("false", REQUIRE_GAIN="false") == (2, "")


@needs_sandbox
def test_a_request_from_the_same_repository_passes_by_its_own_gain(tmp_path):
    request = Request(tmp_path, False, adds(1))
    request.check_out()
    code, summary = request.act(BIN / "arbor")
    assert code == 0 and "from 60 to 61" in summary
    assert "verdict=better" in (tmp_path / "output").read_text()


@needs_sandbox
@pytest.mark.heavy
def test_a_request_from_a_fork_fails_by_what_its_submodule_loses(tmp_path):
    git(tmp_path, "config", "--global", "protocol.file.allow", "always")
    library = Project(tmp_path / "library", {"b.txt": "20\n"})

    def add_library(project):
        project.git("submodule", "add", "-q", f"file://{library.path}", "lib")

    def update_library(author):
        library.write({"b.txt": "15\n"})
        library.git("commit", "-qam", "Lose 5")
        author.git("update-index", "--cacheinfo", f"160000,{library.git('rev-parse', 'HEAD')},lib")
        adds(1)(author)

    request = Request(tmp_path, True, update_library, add_library)
    request.check_out()
    code, summary = request.act(BIN / "arbor")
    assert code == 1 and "from 80 to 76" in summary
    assert "verdict=not_better" in (tmp_path / "output").read_text()


@pytest.mark.opt_in
@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_action_and_the_manuals_workflow_pass_actionlint(tmp_path):
    workflow = re.search(
        r"```yaml\n(# .github/workflows.*?)```",
        (ROOT / "docs/reference/judge.md").read_text(),
        re.DOTALL,
    )[1]
    files = {".github/workflows/judge.yml": re.sub(r"\S+/arbor@\S+", "./", workflow)}
    Project(tmp_path, files | {"action.yml": (ROOT / "action.yml").read_text()})
    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
