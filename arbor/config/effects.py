"""Which settings do nothing beside the others, or with whoever drives the study. Each gets a notice."""

from collections.abc import Container, Iterator
from fnmatch import fnmatchcase
from typing import Literal

from arbor.config import keys
from arbor.config.schema.config import Config

Driver = Literal["arbor", "program", "agent"]  # its own coordinator, the Python API, or the verbs


def _needs(config: Config, driver: Driver) -> dict[str, tuple[object, str]]:
    """For each group of keys: what must hold for them to act, and the words for when it doesn't."""
    task, gate, executor, scout, llm = (
        config.task,
        config.gate.kind,
        config.executor.kind,
        config.scout,
        config.llm,
    )
    has_model = llm.model or llm.coordinator_model or llm.executor_model
    strategist = config.strategist.kind if driver == "arbor" else "none"
    model_plans = strategist == "llm" or (
        strategist == "auto" and (llm.model or llm.coordinator_model)
    )
    outside = "here, since the ideas and edits are made outside Arbor"
    asks_direction = config.ui.mode in ("direction", "collaborative")
    return {
        "budget.cost budget.tokens budget.node.* executor.timeout executor.max_turns scout.* task.space.* "
        "coordinator.max_failures gate.review": (driver == "arbor", outside),
        "coordinator.on_crash": (
            driver == "arbor" or config.coordinator.on_crash != "retry",
            outside,
        ),
        "ui.mode": (driver == "arbor" or not asks_direction, f"on new ideas {outside}"),
        "gate.false_merge_rate": (gate == "noise", "without gate=noise"),
        "gate.carry task.eval.examples": (gate == "noise", "without gate=noise"),
        "task.metric.tolerance": (task.objectives, "without task.objectives"),
        "gate.max_repeats": (
            gate == "noise" or task.eval.final,
            "without gate=noise or task.eval.final",
        ),
        "gate.baseline_runs gate.round_runs": (gate == "verdict", "without gate=verdict"),
        "budget.stages.full.tolerance": (False, "on the full stage, after which the gate decides"),
        "executor.max_turns": (
            executor not in ("command", "codex"),
            f"with executor={executor}; use executor.timeout",
        ),
        "executor.env executor.logins": (
            executor != "llm" or driver == "program",
            "with executor=llm",
        ),
        "task.space.* task.params_file": (
            strategist != "none" and not model_plans,
            "without strategist=search",
        ),
        "prompts.coordinator prompts.*ideation prompts.decisions": (
            model_plans or driver == "agent",
            "unless a model has the ideas",
        ),
        "llm.* context.* skills.* strategist.max_turns gate.review": (has_model, "without a model"),
        "skills.disabled": (config.skills.enabled, "without skills.enabled"),
        "convergence.*_*": (config.convergence.enabled, "without convergence.enabled"),
        "scout.*": (scout.enabled, "without scout.enabled"),
        **{
            f"scout.{name}_url": (name in scout.backends, f"unless scout.backends has {name}")
            for name in ("arxiv", "brave", "searxng")
        },
        "ui.answer_timeout ui.unanswered": (config.ui.mode != "auto", "with ui.mode=auto"),
        "sandbox.backend sandbox.readable sandbox.ports": (
            config.sandbox.mode != "off",
            "with sandbox=off",
        ),
        "sandbox.deny*": (config.sandbox.mode != "off", "on commands with sandbox=off"),
        "ui.notify_on_merge": (config.notify, "without notify"),
        "compute.long_job_seconds": (config.compute.kind == "slurm", "without compute=slurm"),
        "git.base_branch": (not config.git.allow_non_base_branch, "with git.allow_non_base_branch"),
    }


def notices(config: Config, driver: Driver, presets: Container[keys.Key] = ()) -> Iterator[str]:
    """`presets` are the keys that only Arbor's own files set, which are nothing for the user to mend."""
    unmet = [
        (names.split(), why) for names, (holds, why) in _needs(config, driver).items() if not holds
    ]
    for key, _ in keys.leaves(config.model_dump(exclude_defaults=True)):
        reasons = [
            why
            for names, why in unmet
            if any(fnmatchcase(keys.dotted(key), name) for name in names)
        ]
        if reasons and key not in presets:
            yield f"{keys.dotted(key)} has no effect {reasons[0]}."
