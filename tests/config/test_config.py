import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hydra
import pytest
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from typer.testing import CliRunner

from arbor.bundled import CONF
from arbor.cli.commands.settings import app
from arbor.config.loading.compose import compose
from arbor.config.loading.overrides import quoted
from arbor.config.schema.config import Config
from arbor.config.settings import Invocation
from arbor.errors import UsageError

AWKWARD = [
    "${HOME}",
    "${X:-1} ${#y} ${",
    "\\${x} \\",
    "???",
    "a, 'b' \"c\"",
    "提高 точность",
    "100%25 {cwd}",
    "null",
]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())


def config(cwd, *overrides, **more):
    return compose(Invocation(cwd=cwd, overrides=list(overrides), **more)).config


def refusal(cwd, *overrides):
    with pytest.raises(UsageError) as caught:
        config(cwd, *overrides)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_the_schema_imports_neither_hydra_nor_yaml():
    script = "import sys, arbor.config; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"hydra", "omegaconf", "yaml", "ruamel.yaml"} & set(modules)


def test_nothing_set_gives_the_defaults(tmp_path):
    assert config(tmp_path) == Config()


@pytest.mark.parametrize(
    "file", sorted(CONF.glob("*/*.yaml")), ids=lambda file: f"{file.parent.name}={file.stem}"
)
def test_every_built_in_option_composes(tmp_path, file):
    group = file.parent.name
    composed = config(tmp_path, f"{group}={file.stem}", "executor.command=true")
    section = getattr(composed, group, None)
    if hasattr(section, "kind"):
        assert section.kind == file.stem
    assert composed.executor.command == "true"


def test_each_layer_beats_the_one_below(tmp_path, home):
    write(home / ".arbor/config.yaml", "seed: 1")
    assert config(tmp_path).seed == 1
    write(tmp_path / "plugins/p.yaml", "config_overrides: {seed: 2}")
    write(tmp_path / "arbor.yaml", "plugin: p")
    assert config(tmp_path).seed == 2
    write(tmp_path / "conf/profile/mine.yaml", "seed: 3")
    write(tmp_path / "arbor.yaml", "plugin: p\nprofile: mine")
    assert config(tmp_path).seed == 3
    write(tmp_path / "arbor.yaml", "plugin: p\nprofile: mine\nseed: 4")
    assert config(tmp_path).seed == 4
    assert config(tmp_path, "profile=mine").seed == 3
    assert config(tmp_path, "seed=5", "profile=mine").seed == 5
    assert config(tmp_path, "seed=5", "seed=6").seed == 6


def test_a_task_beats_the_users_file_and_loses_to_its_plugin_and_profile(tmp_path, home):
    write(home / ".arbor/config.yaml", "seed: 1")
    write(
        tmp_path / "conf/task/mine.yaml",
        "task: {goal: g}\nseed: 2\nplugin: p\nby_profile: {lite: {seed: 5}}",
    )
    write(tmp_path / "plugins/p.yaml", "config_overrides: {seed: 3}")
    write(tmp_path / "conf/profile/other.yaml", "seed: 4")
    assert config(tmp_path, "task=mine", "plugin=none").seed == 2
    assert config(tmp_path, "task=mine").seed == 3
    assert config(tmp_path, "profile=other", "task=mine").seed == 4
    assert config(tmp_path, "task=mine", "profile=lite").seed == 5


def test_a_group_can_be_named_in_a_file_and_the_command_line_beats_it(tmp_path):
    write(tmp_path / "arbor.yaml", "strategist: none\nsandbox: off")
    assert (config(tmp_path).strategist.kind, config(tmp_path).sandbox.mode) == ("none", "off")
    assert config(tmp_path, "sandbox=required").sandbox.mode == "required"


def test_profiles_grow_in_experiments_time_and_repeats(tmp_path):
    names = ("smoke", "lite", "standard", "full")
    profiles = [config(tmp_path, f"profile={name}") for name in names]
    assert [profile.coordinator.max_cycles for profile in profiles] == [4, 10, 20, 40]
    times = [profile.budget.time for profile in profiles]
    assert times == sorted(set(times))
    repeats = [profile.gate.max_repeats for profile in profiles]
    assert repeats == sorted(set(repeats))


def test_a_bundled_task_ignores_the_project_file_and_has_its_own_repository(tmp_path):
    write(tmp_path / "arbor.yaml", "not: [even, yaml")
    settings = compose(Invocation(cwd=tmp_path, overrides=["task=flights"]))
    assert settings.repo == tmp_path / "arbor-work/flights"


def test_keys_inside_maps_need_no_plus(tmp_path):
    write(tmp_path / "arbor.yaml", "task: {guards: {old: {min: 0}}, eval: {test: t}}")
    overrides = [
        "task.guards.x.max=1",
        "~task.guards.old",
        "+task.vars.V=3.10",
        "task.space.g.a.b=[1,2]",
    ]
    task = config(tmp_path, *overrides, "task.eval.test=null", "task.eval.dev={stage:score}").task
    assert task.model_dump(exclude_defaults=True) == {
        "eval": {"dev": {"stage": "score"}},
        "guards": {"x": {"max": 1}},
        "vars": {"V": "3.10"},
        "space": {"g": {"a.b": [1, 2]}},
    }


def test_a_number_keeps_its_zeros_where_text_is_wanted(tmp_path):
    write(
        tmp_path / "arbor.yaml",
        "task: {vars: {PYTHON: 3.10, ID: 007}}\nseed: 010\nbudget: {cost: 2.50}",
    )
    composed = config(tmp_path)
    assert composed.task.vars == {"PYTHON": "3.10", "ID": "007"}
    assert composed.seed == 10
    assert composed.budget.cost == 2.5


def test_text_stays_text_from_every_source(tmp_path):
    cwd = tmp_path / "a b, 'c' ${d}"
    write(cwd / "arbor.yaml", json.dumps({"ideas": AWKWARD, "task": {"vars": {"${k}": "${v}"}}}))
    overrides = [quoted(f"task.vars.V{index}", text) for index, text in enumerate(AWKWARD)]
    composed = config(cwd, *overrides, goal=" ".join(AWKWARD))
    assert composed.ideas == AWKWARD
    assert list(composed.task.vars.values()) == ["${v}", *AWKWARD]
    assert composed.task.goal == " ".join(AWKWARD)


def test_a_value_that_hydra_cannot_parse_is_shown_in_a_form_that_it_can(tmp_path):
    command = """echo "it's" > ${F:-out}"""
    (override,) = shlex.split(
        refusal(tmp_path, f"executor.command={command}").partition("Quote it: ")[2]
    )
    assert config(tmp_path, override).executor.command == command


@pytest.mark.parametrize(
    ("override", "advice"),
    [
        ("coordinator.max_cycle=1", "Did you mean coordinator.max_cycles?"),
        ("cordinator.parallel=1", "Did you mean coordinator.parallel?"),
        ("parallel=1", "Did you mean coordinator.parallel?"),
        ("task.guards.x.mx=1", "Did you mean task.guards.x.max?"),
        ("profle=lite", "Did you mean profile?"),
        ("profile=smok", "Did you mean smoke?"),
        ("task=flihgts", "Did you mean flights?"),
        ("seed.x=1", "seed takes a value"),
        ("seed=1,2", "Add -m"),
        ("hydra/launcher=joblib", "Add -m"),
        ("flights", "key=value"),
    ],
)
def test_a_slip_on_the_command_line_gets_one_line_of_advice(tmp_path, override, advice):
    assert advice in refusal(tmp_path, override)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "coordinator: {max_cycles: -1}",
            "coordinator.max_cycles: should be greater than or equal to 0",
        ),
        ("coordinator: {max_cycles: true}", "coordinator.max_cycles: should be a number"),
        (
            "task: {metric: {direction: up}}",
            "task.metric.direction: should be 'maximize' or 'minimize'",
        ),
        ("task: {eval: sh eval.sh}", "task.eval: should hold keys (dev, test"),
        ("task: {evl: {dev: x}}", "Did you mean task.eval.dev?"),
        ("ideas:\n- Speed: cache it", "ideas: should be text"),
        ("budget: {stages: {quick: 5}}", "'smoke', 'pilot' or 'full'"),
        ("seed: 1\nseed: 2", 'line 2: found duplicate key "seed"'),
        ("task:\n\tgoal: x", "line 2: a tab"),
        ("task: {protected: [*.py]}", "starts with * needs quotes"),
        ("ideas: [${HOME}]", "holds a { needs quotes"),
        ("```yaml\nseed: 1\n```", "line 1: a backtick"),
        ("task:\n  goal:\xa0x\n  metric:\n    name: y", "line 2: a no-break space"),
        ("task:\n\xa0\xa0goal: x", "goal: a no-break space"),
        ("- a list", "key: value"),
        (b"task: caf\xe9", "UTF-8"),
        ("a: " + "[" * 30 + "]" * 30, "limit"),
        ("a: &a [*a]", "limit"),
        (
            "a0: &a0 {k: 1}\n"
            + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(9)),
            "limit",
        ),
        ("a: " + "x" * 300_000, "limit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_named_with_the_key_and_the_cause(tmp_path, text, cause):
    write(tmp_path / "arbor.yaml", text)
    message = refusal(tmp_path)
    assert "arbor.yaml" in message
    assert cause in message


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it_equals_a_clean_one(tmp_path, encoding):
    write(
        tmp_path / "arbor.yaml",
        "task: {goal: 更快, metric: {direction: minimize}}\nseed: 3\nprofile: lite",
    )
    clean = config(tmp_path)
    messy = "---\ntask:\n  goal: 更快\n  metric.direction: Min\n  eval:\n"
    messy += "seed: '3'\ncoordinator:\ngate: {}\nprofile: lite"
    write(tmp_path / "arbor.yaml", messy.replace("\n", "\r\n").encode(encoding))
    assert config(tmp_path) == clean


@pytest.mark.parametrize(
    "text",
    [
        "llm: {api_key: sk-SECRET, api_key: sk-SECRET2}",
        "llm: {api_key: sk-SECRET: x: y",
        "llm: {apikey: sk-SECRET}",
        "llm: {api_key:sk-SECRET}",
        "llm: {api_key: [sk-SECRET]}",
        "llm:\n  api_key:sk-SECRET",
    ],
)
def test_no_error_shows_an_api_key(tmp_path, text):
    assert "SECRET" not in refusal(tmp_path, "llm.api_key=sk-SECRET(")
    assert "SECRET" not in refusal(tmp_path, "llm.api_key=SECRET,2")
    write(tmp_path / "arbor.yaml", text)
    assert "SECRET" not in refusal(tmp_path)


def test_composing_leaves_nothing_behind_even_from_threads(tmp_path):
    config(tmp_path)
    before = (Path.cwd(), set(ConfigStore.instance().repo))
    with ThreadPoolExecutor(4) as pool:
        seeds = list(pool.map(lambda seed: config(tmp_path, f"seed={seed}").seed, range(4)))
    assert seeds == [0, 1, 2, 3]
    assert (Path.cwd(), set(ConfigStore.instance().repo)) == before
    assert not GlobalHydra.instance().is_initialized()
    assert not list(tmp_path.iterdir())


def test_arbor_config_prints_a_file_that_gives_the_same_settings_and_no_key(tmp_path):
    arguments = [
        "plugin=mle_kaggle",
        "llm.api_key=sk-SECRET",
        "sandbox=off",
        "task.space.lr=[1e-5,0.1]",
    ]
    printed = (
        CliRunner()
        .invoke(app, ["config", "--cwd", str(tmp_path), *arguments, "--goal", "${x}: \x1b[2J"])
        .stdout
    )
    assert "SECRET" not in printed
    assert "\x1b" not in printed
    expected = config(tmp_path, *arguments, goal="${x}: \x1b[2J").without_secrets()
    write(tmp_path / "arbor.yaml", printed)
    assert config(tmp_path).without_secrets() == expected


def test_arbor_tasks_lists_the_users_own_beside_the_bundled(tmp_path):
    write(tmp_path / "conf/task/mine.yaml", "description: '[bold]Sort faster'\nneeds: a C compiler")
    write(tmp_path / "conf/task/broken.yaml", "descripton: x")
    result = CliRunner().invoke(app, ["tasks", "--cwd", str(tmp_path)])
    assert "flights" in result.stdout
    assert ["mine", "[bold]Sort", "faster", "a", "C", "compiler"] in map(
        str.split, result.stdout.splitlines()
    )
    assert "broken.yaml" in result.stderr


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ("defaults: [base]", ["Sort", "gcc"]),
        ("defaults: [base]\nneeds: clang", ["Sort", "clang"]),
        ("defaults: [_self_, base]\nneeds: clang", ["Sort", "gcc"]),
    ],
)
def test_arbor_tasks_shows_what_a_task_inherits(tmp_path, text, cells):
    write(tmp_path / "conf/task/base.yaml", "description: Sort\nneeds: gcc")
    write(tmp_path / "conf/task/mine.yaml", text)
    result = CliRunner().invoke(app, ["tasks", "--cwd", str(tmp_path)])
    assert ["mine", *cells] in map(str.split, result.stdout.splitlines())
    task = config(tmp_path, "task=mine").task
    assert [task.description, task.needs] == cells


@pytest.mark.parametrize(
    ("driver", "override", "idle_with", "acts_with"),
    [
        ("arbor", "gate.round_runs=2", "gate=noise", "gate=verdict"),
        ("arbor", "gate.max_repeats=2", "gate=margin", "gate=noise"),
        ("arbor", "executor.max_turns=2", "executor=command", "executor=claude_code"),
        ("arbor", "executor.env=[KEY]", "executor=llm", "executor=command"),
        ("arbor", "llm.temperature=1", "llm.model=null", "llm.model=m"),
        ("arbor", "task.space.g.k=[1]", "strategist=none", "strategist=search"),
        ("arbor", "scout.timeout=5", "scout.enabled=false", "scout.enabled=true"),
        (
            "arbor",
            "convergence.stop_after=5",
            "convergence.enabled=false",
            "convergence.enabled=true",
        ),
        ("arbor", "sandbox.deny=[x]", "sandbox=off", "sandbox=auto"),
        ("arbor", "ui.unanswered=skip", "ui.mode=auto", "ui.mode=review"),
        ("agent", "coordinator.on_crash=retry", "seed=1", "coordinator.on_crash=stop"),
    ],
)
def test_a_key_that_does_nothing_beside_another_gets_a_notice(
    tmp_path, driver, override, idle_with, acts_with
):
    def notices(*overrides):
        return compose(Invocation(cwd=tmp_path, overrides=list(overrides))).notices_for(driver)

    [notice] = notices(override, idle_with)
    assert notice.startswith(f"{override.partition('=')[0]} has no effect ")
    assert notices(override, acts_with) == []


def test_a_key_that_only_a_built_in_file_sets_gets_no_notice(tmp_path):
    settings = compose(Invocation(cwd=tmp_path, overrides=["profile=lite", "gate=margin"]))
    assert settings.notices_for("arbor") == []


def test_composing_inside_the_callers_own_hydra_app_leaves_that_as_it_was(tmp_path):
    write(tmp_path / "theirs/app.yaml", "name: theirs")
    with hydra.initialize_config_dir(str(tmp_path / "theirs"), version_base=None):
        assert config(tmp_path, "seed=4").seed == 4
        assert hydra.compose("app").name == "theirs"
