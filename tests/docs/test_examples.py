"""The config files that the manual shows."""

import re
from pathlib import Path

import yaml

from arbor.config.loading import compat
from arbor.config.loading.compose import compose
from arbor.config.schema.config import Config
from arbor.config.settings import Invocation

DOCS = Path(__file__).parents[2] / "docs"


def read(*pages):
    return "".join((DOCS / "reference" / page).read_text(encoding="utf-8") for page in pages)


def yaml_examples(text):
    return re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)


def test_every_older_name_is_explained():
    text = read("from-arbor-agent.md")
    for name in (*compat.RENAMED, *compat.UNUSED):
        assert name.rpartition(".")[2] in text


def test_the_example_files_compose(tmp_path):
    names = ["arbor.yaml", "conf/task/speed.yaml", "conf/profile/local.yaml", "plugins/p.yaml"]
    examples = yaml_examples(read("configuration.md", "plugins.md"))
    for name, example in zip(names, examples, strict=True):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(example)

    overrides = ["task=speed", "plugin=p", "profile=smoke"]
    task = compose(Invocation(cwd=tmp_path, overrides=overrides)).config.task
    assert task.vars == {"INPUTS": "50"}
    assert task.required_outputs == ["submission.csv"]
    assert task.hidden == ["data/test.csv"]

    config = compose(Invocation(cwd=tmp_path, overrides=["task=speed", "profile=local"])).config
    assert config.task.setup == "make data N=1000 CACHE=${HOME}/cache"
    assert (config.gate.kind, config.executor.timeout) == ("margin", 3600)


def test_the_other_pages_examples_are_valid_settings():
    # The example of judge.md is a workflow.
    skipped = ("configuration.md", "plugins.md", "from-arbor-agent.md", "judge.md")
    for page in DOCS.rglob("*.md"):
        if page.name in skipped:
            continue
        for example in yaml_examples(page.read_text(encoding="utf-8")):
            data = yaml.safe_load(example)
            if isinstance(data.get("gate"), str):
                data["gate"] = {"kind": data["gate"]}
            assert Config.model_validate(data) != Config(), page.name
