"""Defaults lists and `${section.key}` in the files of conf/."""

import json
import shutil

import pytest
from hydra.core.config_store import ConfigStore

from arbor.bundled import CONF
from arbor.config import Invocation
from arbor.config.loading import merging
from arbor.config.loading.compose import compose, rebuild
from arbor.errors import UsageError

MINE = "conf/profile/mine.yaml"


class Folder:
    """A repository with config files."""

    def __init__(self, path):
        self.path = path

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text if isinstance(text, str) else json.dumps(text))

    def settings(self, *overrides):
        return compose(Invocation(cwd=self.path, overrides=list(overrides)))

    def config(self, *overrides):
        return self.settings(*overrides).config

    def refusal(self, *overrides):
        with pytest.raises(UsageError) as caught:
            self.config(*overrides)
        return str(caught.value)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "project")


def test_the_root_config_alone_gives_the_order(folder, tmp_path, monkeypatch):
    folder.write("conf/task/mine.yaml", "task: {goal: g}\nbudget: {time: 5}")
    assert folder.config("task=mine", "profile=smoke").budget.time == 3600

    root = shutil.copytree(CONF, tmp_path / "conf") / "config.yaml"
    task_slot = "  - task: null\n"
    root.write_text(root.read_text().replace(task_slot, "") + task_slot)
    monkeypatch.setattr(merging, "CONF", root.parent)
    assert folder.config("task=mine", "profile=smoke").budget.time == 5


@pytest.mark.parametrize(
    ("defaults", "cycles"),
    [
        ("[lite, _self_]", 7),
        ("[lite]", 7),
        ("[lite.yaml]", 7),
        ("[/profile/lite]", 7),
        ("[full, lite, optional /llm: absent]", 7),
        ("[_self_, lite]", 10),
    ],
)
def test_a_profile_builds_on_another(folder, defaults, cycles):
    folder.write(MINE, f"defaults: {defaults}\ncoordinator: {{max_cycles: 7}}")
    config = folder.config("profile=mine")
    assert config.coordinator.max_cycles == cycles
    assert config.budget.time == 14400


@pytest.mark.parametrize("entry", ["/llm: ollama", "override /llm: ollama"])
def test_a_file_chooses_an_option_and_a_stronger_choice_replaces_it(folder, entry):
    folder.write(MINE, f"defaults:\n  - {entry}\n  - _self_\nllm: {{input_price: 2}}")
    llm = folder.config("profile=mine").llm
    assert (llm.base_url, llm.input_price, llm.output_price) == ("http://localhost:11434", 2, 0)
    assert folder.config("profile=mine", "llm=none").llm.base_url is None

    folder.write("arbor.yaml", "profile: mine\nllm: none")
    assert folder.config().llm.base_url is None


@pytest.mark.parametrize("start", ["_self_, base", "base, _self_"])
@pytest.mark.parametrize(("option", "kind"), [("margin", "margin"), ("null", "noise")])
def test_an_override_replaces_what_its_base_and_weaker_files_chose(folder, start, option, kind):
    folder.write("arbor.yaml", "gate: patient")
    folder.write("conf/gate/patient.yaml", "max_repeats: 30")
    folder.write("conf/profile/base.yaml", "defaults: [/gate: verdict]")
    folder.write(MINE, f"defaults: [{start}, override /gate: {option}]")
    gate = folder.config("profile=mine").gate
    assert (gate.kind, gate.max_repeats) == (kind, 8)


def test_a_files_own_keys_beat_its_override(folder):
    folder.write(MINE, "defaults: [_self_, override /llm: ollama]\nllm: {input_price: 2}")
    assert folder.config("profile=mine").llm.input_price == 2


def test_a_task_builds_on_a_bundled_one_with_its_plugin_and_its_scaling(folder):
    folder.write("arbor.yaml", "seed: 9")
    folder.write("conf/task/quick.yaml", "defaults: [flights_kaggle]\nbudget: {time: 60}")
    settings = folder.settings("task=quick")
    assert settings.config.task == folder.config("task=flights_kaggle").task
    assert (settings.config.budget.time, settings.config.seed) == (60, 0)
    assert settings.repo == folder.path / "arbor-work/quick"

    folder.write(
        "conf/task/small.yaml",
        "defaults: [browsecomp, override /profile: smoke]\n"
        "by_profile: {smoke: {task: {vars: {BROWSECOMP_DEV_SIZE: 2}}}}",
    )
    sizes = folder.config("task=small").task.vars
    assert (sizes["BROWSECOMP_DEV_SIZE"], sizes["BROWSECOMP_TEST_SIZE"]) == ("2", "30")
    assert folder.config("task=small", "profile=full").coordinator.max_cycles == 40


def test_a_plugin_inherits_profiles_and_adds_to_the_protected_paths(folder):
    folder.write("plugins/mine.yaml", "defaults: [mle_kaggle]\nprotected_paths: [eval.sh]")
    config = folder.config("plugin=mine", "profile=mle_bench_lite")
    assert config.coordinator.max_depth == 4
    assert config.task.protected == ["data/**", "private/**", "evaluation/**", "eval.sh"]


def test_a_base_is_read_like_any_file_and_is_private(folder):
    base = "conf/profile/shared/a b@c.yaml"
    folder.write(MINE, {"defaults": ["shared/a b@c"]})
    folder.write(base, "eval_contract: {eval_cmd_test: no}")
    settings = folder.settings("profile=mine")
    assert settings.config.task.eval.test == "no"
    assert settings.private_files == [base]

    folder.write(base, "max_depth: 0")
    assert "a b@c.yaml: coordinator.max_depth" in folder.refusal("profile=mine")


@pytest.mark.parametrize(
    ("defaults", "cause"),
    [
        ("[lit]", "Did you mean lite?"),
        ("[override /gate: margn]", "Did you mean margin?"),
        ("[/gates: margin]", "Did you mean gate?"),
        ("[mine]", "circular (mine.yaml -> mine.yaml)"),
        ("lite", "should be a list"),
        ("[_self_, _self_]", "twice"),
        ("[../../arbor]", "not the name of a file"),
        ("['${oc.env:HOME}']", "not the name of a file"),
        ("[/gate: [margin]]", "can't read the entry"),
        ("[overide /gate: margin]", "can't read the entry"),
        ("[{/gate: margin, /llm: none}]", "one option"),
        ("[/llm@executor: none]", "Remove the @"),
        ("[override /task: flights]", "only the command line"),
        ("[override /plugin: mle_kaggle]", "can't choose the plugin"),
        (str(["lite"] * 101), "limit"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_defaults_list_is_named_with_its_cause(folder, defaults, cause):
    folder.write(MINE, f"defaults: {defaults}")
    message = folder.refusal("profile=mine")
    assert "mine.yaml: defaults: " in message
    assert cause in message


def test_a_circle_through_several_files_is_refused(folder):
    folder.write(MINE, "defaults: [other]")
    folder.write("conf/profile/other.yaml", "defaults: [mine]")
    assert "mine.yaml -> other.yaml -> mine.yaml" in folder.refusal("profile=mine")

    folder.write(MINE, "gate: strict")
    folder.write("conf/gate/strict.yaml", "defaults: [/profile/mine]")
    assert "strict.yaml: defaults: " in folder.refusal("profile=mine")


def test_a_project_file_is_told_that_it_has_neither_feature(folder):
    folder.write("arbor.yaml", "defaults: [profile: lite]")
    assert "arbor.yaml: a defaults list works only" in folder.refusal()

    folder.write("arbor.yaml", {"task": {"setup": "x ${task.goal} ${their.key}"}})
    settings = folder.settings()
    assert settings.config.task.setup == "x ${task.goal} ${their.key}"
    [notice] = settings.notices
    assert "${task.goal} stays as it is" in notice


@pytest.mark.parametrize(
    ("written", "filled"),
    [
        ("${task.metric.name} ${task.eval.timeout} ${gate.carry}", "score 3600 true"),
        ("${gate.carry}", "true"),
        ("${budget.time}", "28800"),
        ("${coordinator.parallel}", "1"),
        ("${task.vars.a.b} ${task.vars.CHAINED}", "${HOME} ${HOME}/x"),
        ("${task.vars.TYPED}", "${llm.api_key}"),
        ("${N:-${gate.max_repeats}}", "${N:-8}"),
        (r"\${a.b} \\${gate.kind} \\\${a.b}", r"${a.b} \noise \${a.b}"),
    ],
)
def test_a_reference_gets_the_value_that_the_study_uses(folder, written, filled):
    variables = {"a.b": "${HOME}", "CHAINED": "${task.vars.a.b}/x"}
    folder.write(MINE, {"task": {"setup": written, "vars": variables}})
    typed = ["budget.time=8h", "coordinator.kind=ratchet", "task.vars.TYPED='${llm.api_key}'"]
    assert folder.config("profile=mine", *typed).task.setup == filled


def test_a_lone_reference_keeps_its_type(folder):
    folder.write("arbor.yaml", {"task": {"protected": ["${a.b}"], "hidden": ["x", "y"]}})
    task = {"protected": "${task.hidden}", "vars": {"KIND": "margin"}}
    gate = {"kind": "${task.vars.KIND}", "max_repeats": "${coordinator.max_cycles}"}
    folder.write(MINE, {"task": task, "gate": gate})
    config = folder.config("profile=mine")
    assert config.task.protected == ["${a.b}", "x", "y"]
    assert (config.gate.kind, config.gate.max_repeats) == ("margin", 20)


def test_what_a_shell_expands_is_left_alone_and_so_are_goals_and_ideas(folder):
    command = r"${HOME} ${V:-a.b} ${V-a.b} ${f%.csv} ${f##*.} ${#a[@]} \${x} ${oc.env:HOME} ??? ${"
    prose = "Print ${task.metric.name} and \\${a.b}"
    task = {"goal": prose, "setup": command, "prepare": command + " ${gate.kind}"}
    folder.write(MINE, {"task": task, "ideas": [prose]})
    config = folder.config("profile=mine")
    assert (config.task.setup, config.task.prepare) == (command, command + " noise")
    assert (config.task.goal, config.ideas) == (prose, [prose])


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("${a.b}", "is not a setting"),
        ("${task.metric.nme}", "Did you mean task.metric.name?"),
        ("${task.vars.ABSENT}", "has no value"),
        ("${task.eval}", "is a section"),
        ("x ${task.hidden}", "is a list"),
        ("${task.setup}", "circular (task.setup -> task.setup)"),
        ("${llm.api_key}", "is a secret"),
        ("${coordinator.api_key}", "is a secret"),
        ("${coordinator.notify}", "is a secret"),
        ("${task.eval.test}", "is held out"),
    ],
)
def test_a_bad_reference_is_named_with_its_file_and_key(folder, reference, cause):
    folder.write("arbor.yaml", "api_key: SECRET\nnotify: SECRET\ntask: {eval: {test: SECRET}}")
    folder.write(MINE, {"task": {"setup": reference}})
    message = folder.refusal("profile=mine")
    assert "mine.yaml: task.setup: " in message
    assert cause in message
    assert "SECRET" not in message


@pytest.mark.parametrize("text", ["${a.b", "make N=${a.b HOME=${HOME}"])
@pytest.mark.parametrize("file", [MINE, "arbor.yaml"])
def test_an_unclosed_reference_in_a_file_is_refused(folder, file, text):
    folder.write(MINE, "seed: 1")
    folder.write(file, {"task": {"setup": text}})
    assert f"{file}: task.setup: ${{a.b is not closed" in folder.refusal("profile=mine")


@pytest.mark.parametrize("override", ["task.setup=${a.b", "task.setup='x ${a.b'"])
def test_an_unclosed_reference_on_the_command_line_is_refused(folder, override):
    assert "the command line: task.setup: ${a.b is not closed" in folder.refusal(override)


def test_text_that_only_looks_like_an_unclosed_reference_is_kept(folder):
    command = r"node -e '`${a.b + f({})}`' \${a.b"
    folder.write("arbor.yaml", {"task": {"goal": "Parse ${a.b", "setup": command}})
    task = folder.config().task
    assert (task.goal, task.setup) == ("Parse ${a.b", command)
    assert rebuild({"task": {"setup": "${a.b"}}, [], folder.path).task.setup == "${a.b"


def test_the_command_line_is_told_that_its_references_are_not_filled_in(folder):
    settings = folder.settings("task.setup='x ${gate.kind}'")
    assert settings.config.task.setup == "x ${gate.kind}"
    [notice] = settings.notices
    assert "${gate.kind} stays as it is" in notice


@pytest.mark.parametrize(("levels", "copies"), [(15, 10), (500, 1)])
def test_references_have_limits(folder, levels, copies):
    variables = {f"V{n}": f"${{task.vars.V{n + 1}}}" * copies for n in range(levels)}
    folder.write(MINE, {"task": {"vars": variables | {f"V{levels}": "x"}}})
    assert "limit" in folder.refusal("profile=mine")


def test_a_stored_study_is_not_filled_in_again_but_an_option_on_top_is(folder):
    folder.write(MINE, {"task": {"setup": r"\${gate.kind}"}})
    folder.write("conf/executor/mine.yaml", "defaults: [command]\ncommand: run ${gate.kind}")
    stored = folder.config("profile=mine").without_secrets()
    config = rebuild(stored, ["executor=mine"], folder.path)
    assert config.task.setup == "${gate.kind}"
    assert (config.executor.kind, config.executor.command) == ("command", "run noise")


def test_the_callers_own_config_store_has_no_say(folder, monkeypatch):
    store = ConfigStore.instance()
    monkeypatch.setattr(store, "repo", dict(store.repo))
    store.store(name="config", node={"theirs": 1})
    assert folder.config("seed=4").seed == 4
    assert store.load("config.yaml").node == {"theirs": 1}
