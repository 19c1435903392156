import pytest

from arbor.config import keys
from arbor.config.loading import compat
from arbor.config.loading.compose import compose
from arbor.config.settings import Invocation
from arbor.errors import UsageError

PROJECT = """\
task: >
  Make the classifier more accurate.
  Leave the data alone.
coordinator:
  max_cycles: 10
  max_tree_depth: 3
  merge_threshold: 5.0
  ui:
    interaction_mode: review
  timeout: {eval: 60, time_budget: 900}
  convergence: {stop_after: 4}
executor:
  max_turns: 100
budget_policy:
  max_parallel_executors: 3
  stages: {smoke: 30, pilot: {walltime: 300, data_fraction: 0.1, steps: 50}}
search:
"""


def settings(cwd, text, *overrides):
    (cwd / "research_config.yaml").write_text(text)
    return compose(Invocation(cwd=cwd, overrides=list(overrides)))


def test_an_older_project_file_composes_unchanged(tmp_path):
    assert settings(tmp_path, PROJECT).config.model_dump(exclude_defaults=True) == {
        "task": {
            "goal": "Make the classifier more accurate. Leave the data alone.\n",
            "eval": {"timeout": 60},
        },
        "coordinator": {"max_cycles": 10, "max_depth": 3, "merge_threshold": 5, "parallel": 3},
        "executor": {"max_turns": 100},
        "budget": {
            "time": 900,
            "stages": {
                "smoke": {"timeout": 30},
                "pilot": {"timeout": 300, "params": {"data_fraction": 0.1, "steps": 50}},
            },
        },
        "convergence": {"stop_after": 4},
        "ui": {"mode": "review"},
    }


def test_every_older_name_leads_to_a_key_of_the_schema():
    ours = {keys.dotted(key) for key in (*keys.all_keys(), compat.PROVIDER)}
    assert set(compat.RENAMED.values()) <= ours
    assert not {*compat.RENAMED, *compat.UNUSED} & ours


def test_older_names_work_on_the_command_line(tmp_path):
    assert settings(tmp_path, PROJECT, "max_cycles=2").config.coordinator.max_cycles == 2


def test_a_known_key_without_effect_gets_a_notice(tmp_path):
    (notice,) = settings(tmp_path, "coordinator: {max_retries: 2}").notices
    assert "research_config.yaml: coordinator.max_retries has no effect" in notice


def test_one_setting_under_two_names_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"coordinator\.max_depth is set twice"):
        settings(tmp_path, "max_depth: 2\nmax_tree_depth: 3")


def test_the_first_project_file_wins_and_says_so(tmp_path):
    (tmp_path / "arbor.yaml").write_text("seed: 2")
    composed = settings(tmp_path, "seed: 1")
    assert composed.config.seed == 1
    assert composed.notices == ["arbor.yaml is not read, because research_config.yaml comes first."]


@pytest.mark.parametrize(
    ("llm", "model"),
    [
        ("provider: anthropic, model: claude-x", "anthropic/claude-x"),
        ("provider: auto, model: claude-x", "anthropic/claude-x"),
        ("provider: auto, model: org/m, base_url: 'http://127.0.0.1:1'", "openai/org/m"),
        ("provider: openai-chat, model: openai/m", "openai/m"),
        ("provider: openai-responses, model: m", "openai/responses/m"),
        ("provider: litellm, model: ollama/m", "ollama/m"),
    ],
)
def test_a_provider_becomes_the_models_prefix(tmp_path, llm, model):
    assert settings(tmp_path, f"llm: {{{llm}}}").config.llm.model == model


def test_one_providers_key_is_not_sent_to_another(tmp_path):
    project = "llm: {provider: anthropic, model: claude-x, api_key: k}"
    assert (
        settings(tmp_path, project, "llm.model=claude-y").config.llm.api_key.get_secret_value()
        == "k"
    )
    other = settings(tmp_path, project, "llm.model=openai/m")
    assert other.config.llm.api_key is None
    assert "llm.api_key belongs to anthropic/claude-x" in other.notices[0]


def test_the_users_provider_serves_bare_names_from_stronger_layers_only(tmp_path, home):
    (home / ".arbor").mkdir()
    (home / ".arbor/config.yaml").write_text(
        "llm: {provider: openai-chat, model: a}\ndefaults: {max_cycles: 7}"
    )
    config = settings(tmp_path, "meta_model: b", "llm.model=anthropic/c").config
    assert (config.llm.model, config.llm.coordinator_model) == ("anthropic/c", "openai/b")
    assert config.coordinator.max_cycles == 7
