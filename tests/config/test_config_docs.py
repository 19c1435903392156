import re
from fnmatch import fnmatchcase
from pathlib import Path

import yaml

from arbor.config import OnResume, keys
from arbor.config.loading import compat
from arbor.config.loading.compose import compose
from arbor.config.schema.config import Config
from arbor.config.settings import Invocation

DOCS = Path(__file__).parents[2] / "docs"


def read(*pages):
    return "".join((DOCS / "reference" / page).read_text(encoding="utf-8") for page in pages)


def code_spans(text):
    return re.findall(r"`(.+?)`", text)


def yaml_examples(text):
    return re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)


def stated_defaults():
    """Return the default that the reference gives for each key."""
    reference = read("configuration.md").partition("\n## Keys\n")[2]
    defaults = {}
    for line in reference.splitlines():
        if line.startswith("| `"):
            _, names, default, *_ = line.split("|")
            defaults |= dict.fromkeys(code_spans(names), default.strip().strip("`"))
    return defaults


def test_the_reference_has_every_key_and_no_other():
    assert set(stated_defaults()) == {keys.dotted(key) for key in keys.all_keys()}


def test_the_reference_gives_the_real_defaults():
    stated = stated_defaults()
    for key, value in keys.leaves(Config().model_dump()):
        if value not in (None, "", []):
            assert yaml.safe_load(stated[keys.dotted(key)]) == value, key


def test_the_reference_says_which_keys_may_change_on_resume():
    section = read("configuration.md").partition("## On resume")[2]
    rows = section.split("\n")[4:7]
    for key in keys.all_keys():
        stated = OnResume.FREE
        for row, mark in zip(rows, OnResume, strict=True):
            if any(fnmatchcase(keys.dotted(key), pattern) for pattern in code_spans(row)):
                stated = mark
        assert keys.on_resume(key) is stated, key


def test_every_older_name_is_explained():
    text = read("from-arbor-agent.md", "plugins.md")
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


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return [heading.lower().replace(" ", "-") for heading in headings]


def test_every_link_in_the_manual_leads_somewhere():
    broken = []
    for page in [*DOCS.rglob("*.md"), *DOCS.parent.glob("*.md")]:
        text = page.read_text(encoding="utf-8")
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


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
