"""In a `dvc.yaml`, a node may declare more, and may change nothing else."""

import pytest
import yaml

from arbor.lab.dvc.declarations import has_same_stages, only_adds

STAGE = {"cmd": "sh train.sh", "deps": ["train.sh"], "params": [{"params.yaml": ["depth"]}]}


def pipeline(stage=STAGE, **top_level):
    return yaml.safe_dump({"stages": {"train": stage}, **top_level}).encode()


@pytest.mark.parametrize(
    ("change", "is_allowed"),
    [
        ({}, True),
        ({"deps": ["train.sh", "src/size"]}, True),
        ({"params": [{"params.yaml": ["depth", "rows"]}, "seed"]}, True),
        ({"deps": []}, False),
        ({"params": [{"params.yaml": ["rows"]}]}, False),
        ({"cmd": "echo 9"}, False),
        ({"outs": ["model.txt"]}, False),
        ({"deps": ["train.sh", "/somewhere/else"]}, False),
        ({"deps": ["train.sh", "s3://bucket/rows"]}, False),
        ({"deps": ["train.sh", "${path}"]}, False),
    ],
)
def test_a_stage_may_only_gain_plain_dependencies_and_parameters(change, is_allowed):
    assert only_adds(pipeline(), pipeline(STAGE | change)) == is_allowed
    repeated = {"foreach": ["a", "b"], "do": STAGE}
    changed = repeated | {"do": STAGE | change}
    assert only_adds(pipeline(repeated), pipeline(changed)) == is_allowed


def test_only_the_lists_of_reports_may_differ_at_the_top():
    for allows in (only_adds, has_same_stages):
        assert allows(pipeline(), pipeline(metrics=["dvclive/metrics.json"]))
        assert not allows(pipeline(), pipeline(vars=[{"path": "x"}]))
        assert not allows(pipeline(), pipeline(stages={}))
        assert not allows(pipeline(), b"stages: [")
