import pytest
from typer.testing import CliRunner

from arbor.cli.commands.settings import app
from arbor.config.loading.compose import compose
from arbor.config.settings import Invocation
from arbor.errors import UsageError

PLUGIN = """\
name: forecast
description: Lower a forecast's error
schema_version: 1
eval_contract:
  metric_direction: minimize
  eval_cmd: "bash {cwd}/eval.sh dev --tag {node_id} --threads ${THREADS:-1}"
  eval_cmd_test: "bash {cwd}/eval.sh test"
  submission_path: submission.csv
  sample_submission_path: data/sample.csv
protected_paths: ["data/**"]
required_outputs: [notes.txt]
config_overrides: {merge_threshold: 1.0, max_cycles: 5}
profiles:
  overnight: {max_cycles: 12, max_tree_depth: 3, executor_timeout: 3600, time_budget: 28800}
convergence: {stop_after: 6}
lifecycle_hooks:
  on_workspace_setup: {script: hooks/setup.sh}
  after_executor: {script: hooks/after.sh}
  on_finalize: {script: hooks/finish.sh}
meta_preamble_inject: a
meta_init_inject: b
meta_ideate_inject: c
meta_decide_inject: d
sub_preamble_inject: e
sub_workflow_inject: f
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins/forecast.yaml").write_text(PLUGIN)
    (tmp_path / "arbor.yaml").write_text("plugin: forecast\nplugin_profile: overnight")
    return tmp_path


def settings(cwd, *overrides):
    return compose(Invocation(cwd=cwd, overrides=list(overrides)))


def test_every_field_of_a_plugin_reaches_the_config(project):
    assert settings(project).config.model_dump(exclude_defaults=True) == {
        "task": {
            "metric": {"direction": "minimize"},
            "eval": {
                "dev": "bash {cwd}/eval.sh dev --tag {node_id} --threads ${THREADS:-1}",
                "test": "bash {cwd}/eval.sh test",
            },
            "protected": ["data/**"],
            "required_outputs": ["submission.csv", "notes.txt"],
            "sample_output": "data/sample.csv",
        },
        "coordinator": {"max_cycles": 12, "max_depth": 3, "merge_threshold": 1},
        "executor": {"timeout": 3600},
        "budget": {"time": 28800},
        "convergence": {"stop_after": 6},
        "hooks": {
            "on_workspace_setup": "hooks/setup.sh",
            "after_executor": "hooks/after.sh",
            "on_finalize": "hooks/finish.sh",
        },
        "prompts": {
            "coordinator": "a",
            "first_ideation": "b",
            "ideation": "c",
            "decisions": "d",
            "executor": "e",
            "executor_workflow": "f",
        },
    }


def test_files_that_hold_the_held_out_command_are_private(project):
    assert settings(project).private_files == ["arbor.yaml", "plugins/forecast.yaml"]


def test_a_project_adds_to_a_plugins_protected_paths_and_only_the_command_line_replaces_them(
    project,
):
    (project / "arbor.yaml").write_text("plugin: forecast\nprotected_paths: [eval.sh]")
    assert settings(project).config.task.protected == ["data/**", "eval.sh"]
    assert settings(project, "task.protected=[x]").config.task.protected == ["x"]


def test_a_hook_may_lie_beside_the_plugin(project):
    (project / "plugins/hooks").mkdir()
    (project / "plugins/hooks/setup.sh").touch()
    assert settings(project).config.hooks.on_workspace_setup == "plugins/hooks/setup.sh"


def test_another_plugin_on_the_command_line_replaces_the_projects_and_its_profile(project):
    config = settings(project, "plugin=mle_kaggle", "profile=mle_bench_lite").config
    assert (config.coordinator.max_cycles, config.coordinator.max_depth) == (20, 4)
    assert (config.executor.timeout, config.budget.time) == (14400, 86400)
    assert (config.task.metric.lower_is_better_key, config.task.metric.stop_key) == (
        "is_lower_better",
        "gold_medal",
    )
    assert config.task.protected == ["data/**", "private/**", "evaluation/**"]
    assert config.task.eval.test is None


@pytest.mark.parametrize(
    ("right", "wrong", "advice"),
    [
        ("eval_cmd_test", "eval_cmd_tset", "Did you mean eval_contract.eval_cmd_test?"),
        ("config_overrides", "config_override", "Did you mean config_overrides?"),
        ("meta_init_inject", "meta_init_injct", "Did you mean meta_init_inject?"),
        ("schema_version: 1", "schema_version: 2", "version 1"),
        ("overnight:", "over_night:", "Did you mean over_night?"),
        ("max_tree_depth: 3", "max_tree_depth: deep", "profiles.overnight: coordinator.max_depth"),
    ],
)
def test_a_slip_in_a_plugin_is_named(project, right, wrong, advice):
    (project / "plugins/forecast.yaml").write_text(PLUGIN.replace(right, wrong))
    with pytest.raises(UsageError, match=r"forecast\.yaml") as caught:
        settings(project)
    assert advice in str(caught.value)


def test_arbor_plugin_lists_each_with_its_profiles_and_origin(project):
    _, workspace, first, second = (
        CliRunner().invoke(app, ["plugin", "--cwd", str(project)]).stdout.splitlines()
    )
    assert (
        " ".join(first.split())
        == "forecast Lower a forecast's error overnight plugins/forecast.yaml"
    )
    assert workspace.startswith("agent_workspace")
    assert second.split()[-3:] == ["mle_bench_lite", "built", "in"]
