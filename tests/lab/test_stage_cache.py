"""When a result of a stage is reused. DVC is left out here; test_comparable.py has it."""

import stat
import subprocess

import pytest

from arbor.lab import untrusted
from arbor.lab.evaluation.stage_cache import StageCache
from arbor.lab.repo.pipeline import StageInputs

FILES = {
    "train.sh": ". ./helper.sh; sed -n 's/^depth: //p' params.yaml > model.txt",
    "helper.sh": "true",  # the stage reads it, and doesn't say so
    "params.yaml": "depth: 1\ncutoff: 1\nnobodys: 1\n",
    "report/score.sh": "true",
}
STAGES = {
    "train": StageInputs(
        command="sh train.sh", deps=["train.sh"], params={"params.yaml": ["depth"]}
    ),
    "score": StageInputs(command="true", deps=["report"], params={"params.yaml": ["cutoff"]}),
}


class PlainCheckout:
    """As much of a `Checkout` as the cache uses."""

    def __init__(self, root, files):
        self.root = root
        self.fresh_files = {}
        root.mkdir()
        for name, text in files.items():
            untrusted.write(root, name, text.encode())

    def entries(self):
        return untrusted.walk(self.root)

    def marks(self):
        names = [name for name, mode in self.entries() if not stat.S_ISDIR(mode)]
        statuses = {name: (self.root / name).stat() for name in names}
        return {name: (status.st_ino, status.st_ctime_ns) for name, status in statuses.items()}


def is_reused(tmp_path, base, edits, inputs="data", seed=0):
    """Train on the base and then on the edited base. Return whether the second was spared."""
    changes = {}
    for name in edits:
        changes[name] = f":{'100644' if name in base else '000000'} 100644 old new"
    train(tmp_path / "first", base, {}, "data", seed=0)
    return train(tmp_path / "second", base | edits, changes, inputs, seed).reused == ["train"]


def train(root, files, changes, inputs, seed):
    checkout = PlainCheckout(root, files)
    variables = {"ARBOR_SEED": seed}
    cache = StageCache(root.parent / "cache", checkout, STAGES, changes, inputs, variables)
    cache.restore_or_run("train", lambda _: subprocess.check_call(["sh", "train.sh"], cwd=root))
    assert (root / "model.txt").exists()
    return cache


def with_param(key):
    return {"params.yaml": FILES["params.yaml"].replace(f"{key}: 1", f"{key}: 2")}


@pytest.mark.parametrize(
    ("edits", "reused"),
    [
        ({}, True),
        ({"report/score.sh": "false"}, True),
        ({"report/new.sh": "true"}, True),
        (with_param("cutoff"), True),
        ({"helper.sh": ":"}, False),
        ({"undeclared.sh": "true"}, False),
        (with_param("depth"), False),
        (with_param("nobodys"), False),
    ],
)
def test_a_result_is_reused_only_if_no_edit_can_reach_the_stage(tmp_path, edits, reused):
    assert is_reused(tmp_path, FILES, edits) == reused


def test_a_stage_that_looks_at_sizes_depends_on_every_file(tmp_path):
    base = FILES | {"helper.sh": "ls -l */* > /dev/null"}
    assert not is_reused(tmp_path, base, {"report/score.sh": "false"})


def test_a_result_is_not_reused_for_other_inputs(tmp_path):
    assert not is_reused(tmp_path, FILES, {}, inputs="other data")


@pytest.mark.parametrize(("helper", "reused"), [("true", True), (": $ARBOR_SEED", False)])
def test_a_result_serves_every_seed_unless_the_code_names_the_seed(tmp_path, helper, reused):
    assert is_reused(tmp_path, FILES | {"helper.sh": helper}, {}, seed=1) == reused
