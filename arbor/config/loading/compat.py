"""Translates the names that users of the `arbor-agent` package bring into ours."""

from typing import Any

from arbor.config.keys import Key, children, dotted, types_of
from arbor.errors import UsageError
from arbor.guesses.provider import provider_prefix
from arbor.text import did_you_mean

RENAMED = {
    "max_cycles": "coordinator.max_cycles",
    "max_depth": "coordinator.max_depth",
    "max_tree_depth": "coordinator.max_depth",
    "merge_threshold": "coordinator.merge_threshold",
    "max_turns": "strategist.max_turns",
    "executor_max_turns": "executor.max_turns",
    "eval_retries": "task.eval.retries",
    "executor_timeout": "executor.timeout",
    "eval_timeout": "task.eval.timeout",
    "time_budget": "budget.time",
    "timeout.executor": "executor.timeout",
    "timeout.eval": "task.eval.timeout",
    "timeout.time_budget": "budget.time",
    "protected_paths": "task.protected",
    "required_outputs": "task.required_outputs",
    "base_branch": "git.base_branch",
    "trunk_branch": "git.trunk_branch",
    "git_branch_prefix": "git.branch_prefix",
    "workspace_dir": "git.workspace_dir",
    "ui.interaction_mode": "ui.mode",
    "ui.webui_port": "ui.web_port",
    "provider": "llm.provider",
    "model": "llm.model",
    "base_url": "llm.base_url",
    "api_key": "llm.api_key",
    "reasoning_effort": "llm.reasoning_effort",
    "thinking_budget_tokens": "llm.thinking_budget_tokens",
    "max_tokens": "llm.max_tokens",
    "timeout": "llm.timeout",
    "meta_model": "llm.coordinator_model",
    "llm.meta_model": "llm.coordinator_model",
    "budget_policy.max_parallel_executors": "coordinator.parallel",
    "budget_policy.global_time_budget": "budget.time",
    "search.enabled": "scout.enabled",
    "search.backends": "scout.backends",
    "skills_enabled": "skills.enabled",
    "disabled_skills": "skills.disabled",
    "defaults.max_cycles": "coordinator.max_cycles",
    "defaults.max_turns": "strategist.max_turns",
    "eval_contract.metric_direction": "task.metric.direction",
    "eval_contract.eval_cmd": "task.eval.dev",
    "eval_contract.eval_cmd_test": "task.eval.test",
    "eval_contract.submission_path": "task.required_outputs",
    "eval_contract.sample_submission_path": "task.sample_output",
    "lifecycle_hooks.on_workspace_setup.script": "hooks.on_workspace_setup",
    "lifecycle_hooks.after_executor.script": "hooks.after_executor",
    "lifecycle_hooks.on_finalize.script": "hooks.on_finalize",
    "meta_preamble_inject": "prompts.coordinator",
    "meta_init_inject": "prompts.first_ideation",
    "meta_ideate_inject": "prompts.ideation",
    "meta_decide_inject": "prompts.decisions",
    "sub_preamble_inject": "prompts.executor",
    "sub_workflow_inject": "prompts.executor_workflow",
}
UNUSED = {"max_retries": "a failed node may be retried while coordinator.max_cycles lasts"}

PROVIDER = ("llm", "provider")  # not in the schema: it becomes the prefix of the models' names
_PREFIXES = {
    "auto": "",
    "anthropic": "anthropic/",
    "openai": "openai/",
    "openai-chat": "openai/",
    "openai-responses": "openai/responses/",
    "litellm": "",
}


def translate(key: Key) -> Key:
    """Return our name for a key, which is the key itself unless it is an older one."""
    if _is_nested_in_coordinator(key):
        key = key[1:]
    if key[:2] == ("budget_policy", "stages"):
        stage_name = key[2:3]
        return ("budget", "stages", *stage_name, *_translate_stage_key(key[3:]))
    if dotted(key) in RENAMED:
        return tuple(RENAMED[dotted(key)].split("."))
    return key


def is_empty_section(key: Key, value: Any) -> bool:
    """Return whether the key is an older section with nothing in it."""
    return value is None and any(name.startswith(f"{dotted(key)}.") for name in RENAMED)


def _is_nested_in_coordinator(key: Key) -> bool:
    """Return whether a top-level key stands under `coordinator`, where `arbor-agent` takes any."""
    if len(key) == 1 or key[0] != "coordinator" or types_of(key[:2]):
        return False
    older_names = {name.partition(".")[0] for name in (*RENAMED, *UNUSED)}
    return key[1] in {*children(()), *older_names, "plugin", "plugin_profile"}


def _translate_stage_key(key: Key) -> Key:
    if key in (("data_fraction",), ("steps",)):
        return ("params", *key)
    if key == ("walltime",):
        return ("timeout",)
    return key


def litellm_name(model: str, provider: str, base_url: str | None) -> str:
    """Return a provider and a model as one litellm name."""
    provider = provider.strip().lower()
    if provider not in _PREFIXES:
        advice = did_you_mean(provider, _PREFIXES)
        raise UsageError(f"llm.provider: there is no provider {provider}. {advice}")
    prefix = provider_prefix(model, base_url) if provider == "auto" else _PREFIXES[provider]
    return prefix + model.removeprefix(prefix)
