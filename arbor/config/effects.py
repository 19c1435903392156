"""Finds the settings that do nothing beside the others, or with whoever drives the study."""

from collections.abc import Container, Iterator
from fnmatch import fnmatchcase
from typing import Literal

from arbor.config import keys
from arbor.config.schema.agents import program_of
from arbor.config.schema.config import Config

# Arbor's own coordinator, a program that calls the Python API, or an agent that uses the verbs.
Driver = Literal["arbor", "program", "agent"]

# Patterns of dotted keys, and the words that end the sentence "KEY has no effect ...".
Unused = tuple[list[str], str]

_ONLY_FOR_THE_COORDINATOR = [
    "budget.tokens",
    "budget.node.tokens",
    "executor.max_turns",
    "scout.*",
    "task.space.*",
    "coordinator.max_failures",
    "gate.review",
]


def notices(config: Config, driver: Driver, presets: Container[keys.Key] = ()) -> Iterator[str]:
    """Yield a notice for each key that is set and has no effect.

    `presets` are the keys that only Arbor's own files set, which are nothing for the user to mend.
    """
    unused = [
        *_unused_by_driver(config, driver),
        *_unused_by_gate(config),
        *_unused_by_executor(config, driver),
        *_unused_by_strategist(config, driver),
        *_unused_features(config),
        *_unused_on_machine(config),
    ]
    for key, _ in keys.leaves(config.model_dump(exclude_defaults=True)):
        name = keys.dotted(key)
        reason = _first_reason(name, unused)
        if reason and key not in presets:
            yield f"{name} has no effect {reason}."


def _first_reason(name: str, unused: list[Unused]) -> str | None:
    for patterns, reason in unused:
        if any(fnmatchcase(name, pattern) for pattern in patterns):
            return reason
    return None


def _unused_by_driver(config: Config, driver: Driver) -> Iterator[Unused]:
    if driver == "arbor":
        return
    reason = "here, since the ideas and edits are made outside Arbor"
    yield ["budget.node.cost", "executor.timeout"], f"{reason}. It only limits `tune`"
    yield _ONLY_FOR_THE_COORDINATOR, reason
    if not config.task.eval.cost:
        yield ["budget.cost", "budget.default_cost"], reason
    if config.coordinator.on_crash == "retry":
        yield ["coordinator.on_crash"], reason
    if config.ui.mode in ("direction", "collaborative"):
        yield ["ui.mode"], f"on new ideas {reason}"


def _unused_by_gate(config: Config) -> Iterator[Unused]:
    if config.gate.kind != "noise":
        yield ["gate.false_merge_rate", "gate.carry", "task.eval.examples"], "without gate=noise"
        if not config.task.eval.final:
            yield ["gate.max_repeats"], "without gate=noise or task.eval.final"
    if config.gate.kind != "verdict":
        yield ["gate.baseline_runs", "gate.round_runs"], "without gate=verdict"
    if not config.task.objectives:
        yield ["task.metric.tolerance"], "without task.objectives"
    yield ["budget.stages.full.tolerance"], "on the full stage, after which the gate decides"


def _unused_by_executor(config: Config, driver: Driver) -> Iterator[Unused]:
    kind = config.executor.kind
    if kind in ("command", "codex"):
        yield ["executor.max_turns"], f"with executor={kind}; use executor.timeout"
    if kind == "llm" and driver != "program":
        yield ["executor.env", "executor.logins"], "with executor=llm"


def _unused_by_strategist(config: Config, driver: Driver) -> Iterator[Unused]:
    strategist = config.strategist.kind if driver == "arbor" else "none"
    if strategist == "auto":
        strategist = "llm" if config.llm.model or config.llm.coordinator_model else "search"
    if strategist != "search":
        yield ["task.space.*", "task.params_file"], "without strategist=search"
    if strategist != "llm" and driver != "agent":
        prompts = ["prompts.coordinator", "prompts.*ideation", "prompts.decisions"]
        yield prompts, "unless a model has the ideas"


def _unused_features(config: Config) -> Iterator[Unused]:
    llm = config.llm
    if not (llm.model or llm.coordinator_model or llm.executor_model):
        patterns = ["llm.*", "context.*", "skills.*", "strategist.max_turns", "gate.review"]
        yield patterns, "without a model"
    models = [llm.coordinator_model or llm.model, llm.executor_model or llm.model]
    if any(models) and all(program_of(model) for model in models if model):
        patterns = ["llm.*base_url", "llm.api_key", "llm.*_tokens", "llm.*_price"]
        yield [*patterns, "llm.temperature", "llm.top_p"], "on Claude Code and Codex"
    if not config.coordinator.lessons:
        yield ["coordinator.lessons_from"], "without coordinator.lessons"
    if not config.skills.enabled:
        yield ["skills.disabled"], "without skills.enabled"
    if not config.convergence.enabled:
        yield ["convergence.*_*"], "without convergence.enabled"
    if not config.scout.enabled:
        yield ["scout.*"], "without scout.enabled"
    for backend in ("arxiv", "brave", "searxng"):
        if backend not in config.scout.backends:
            yield [f"scout.{backend}_url"], f"unless scout.backends has {backend}"
    if config.ui.mode == "auto":
        yield ["ui.answer_timeout", "ui.unanswered"], "with ui.mode=auto"
    if not config.notify:
        yield ["ui.notify_on_merge"], "without notify"


def _unused_on_machine(config: Config) -> Iterator[Unused]:
    if config.sandbox.mode == "off":
        yield ["sandbox.backend", "sandbox.readable", "sandbox.ports"], "with sandbox=off"
        yield ["sandbox.deny*"], "on commands with sandbox=off"
    if config.compute.kind == "local":
        yield ["compute.long_job_seconds"], "without a cluster"
    if config.compute.kind != "ray":
        yield ["compute.address", "compute.resources*"], "without compute=ray"
    if config.git.allow_non_base_branch:
        yield ["git.base_branch"], "with git.allow_non_base_branch"
