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


def rows():
    """The keys in each row of the reference, and the row's default."""
    reference = (DOCS / "configuration.md").read_text(encoding="utf-8").partition("\n## Keys\n")[2]
    cells = [line.split("|") for line in reference.splitlines() if line.startswith("| `")]
    return [(re.findall(r"`(.+?)`", row[1]), row[2].strip()) for row in cells]


def test_the_reference_has_every_key_and_no_other():
    assert {name for names, _ in rows() for name in names} == {
        keys.dotted(key) for key in keys.all_keys()
    }


def test_the_reference_gives_the_real_defaults():
    real = {keys.dotted(key): value for key, value in keys.leaves(Config().model_dump())}
    real = {name: value for name, value in real.items() if value not in (None, "", [])}
    stated = {
        name: default.strip("`") for names, default in rows() for name in names if name in real
    }
    assert {name: yaml.safe_load(default) for name, default in stated.items()} == {
        name: real[name] for name in stated
    }


def test_the_reference_says_which_keys_may_change_on_resume():
    table = (
        (DOCS / "configuration.md")
        .read_text(encoding="utf-8")
        .partition("## On resume")[2]
        .split("\n")[4:7]
    )
    rules = [
        (name, mark)
        for row, mark in zip(table, OnResume, strict=True)
        for name in re.findall(r"`(.+?)`", row)
    ]
    for key in keys.all_keys():
        stated = [mark for name, mark in rules if fnmatchcase(keys.dotted(key), name)]
        assert keys.on_resume(key) is [OnResume.FREE, *stated][-1], key


def test_every_older_name_is_explained():
    text = "".join(
        (DOCS / page).read_text(encoding="utf-8") for page in ("from-arbor-agent.md", "plugins.md")
    )
    assert not [
        name for name in (*compat.RENAMED, *compat.UNUSED) if name.rpartition(".")[2] not in text
    ]


def test_the_example_files_compose(tmp_path):
    text = "".join(
        (DOCS / page).read_text(encoding="utf-8") for page in ("configuration.md", "plugins.md")
    )
    examples = re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)
    for name, example in zip(
        ["arbor.yaml", "conf/task/speed.yaml", "plugins/p.yaml"], examples, strict=True
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(example)
    config = compose(
        Invocation(cwd=tmp_path, overrides=["task=speed", "plugin=p", "profile=smoke"])
    ).config
    assert (config.task.vars, config.task.required_outputs) == (
        {"INPUTS": "50"},
        ["submission.csv"],
    )
    assert config.task.hidden == ["data/test.csv"]


def test_every_link_in_the_manual_leads_somewhere():
    broken = []
    for page in [*DOCS.rglob("*.md"), *DOCS.parent.glob("*.md")]:
        for path, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
        ):
            target = page.parent / path if path else page
            headings = (
                re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M) if anchor else []
            )
            if not target.exists() or (
                anchor and anchor not in [text.lower().replace(" ", "-") for text in headings]
            ):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_other_pages_examples_are_valid_settings():
    for page in DOCS.glob("*.md"):
        if page.name not in (
            "configuration.md",
            "plugins.md",
            "from-arbor-agent.md",
            "judge.md",
        ):  # a workflow
            for example in re.findall(
                r"```yaml\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL
            ):
                data = yaml.safe_load(example)
                data |= (
                    {"gate": {"kind": data["gate"]}} if isinstance(data.get("gate"), str) else {}
                )
                assert Config.model_validate(data) != Config(), page.name
