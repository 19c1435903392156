"""What each coding agent is told on its command line, and how its output is read."""

import json
import os
import shlex
import uuid
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from arbor.agents.llm import json_object, model_for
from arbor.agents.roles import Workspace
from arbor.config import Config
from arbor.errors import UsageError
from arbor.lab import AGENT_HOMES, choose_sandbox
from arbor.tree import Usage


@dataclass(frozen=True)
class Ending:
    report: str
    usage: Usage
    limit: str = ""  # the one that stopped it; its edits are still scored
    error: str = ""


class CodingAgent(ABC):
    """One run of one agent."""

    name: str
    home: str  # its own folder, below the user's

    def __init__(self, config: Config) -> None:
        self._config = config

    def check(self) -> None:
        """Refuses the settings that it can't honour."""
        if self._config.llm.executor_base_url:
            raise UsageError(
                f"{self.name} has its own server setting. Use that, and remove llm.executor_base_url."
            )

    @property
    def _home(self) -> Path:
        return Path(os.environ.get(AGENT_HOMES[self.home]) or Path.home() / self.home)

    def prelude(self) -> str:
        """Shell text for before `executor.command`."""
        if self._home.exists():
            return ""
        # An agent that has never run makes its folder first, which not every sandbox allows in the home folder.
        return f'export {AGENT_HOMES[self.home]}="$(mktemp -d)"; '

    @abstractmethod
    def arguments(self, dollars: float | None) -> str:
        """Shell text for the end of `executor.command`. The brief is on standard input."""

    def env(self) -> dict[str, str]:
        return {}

    @abstractmethod
    async def ending(self, printed: str, workspace: Workspace) -> Ending | None:
        """None if it left no result."""

    def _model_flag(self, provider: str) -> list[str]:
        model = self._config.llm.executor_model
        return (
            ["--model", model.removeprefix(f"{provider}/").removeprefix("responses/")]
            if model
            else []
        )


class ClaudeCode(CodingAgent):
    name, home = "Claude Code", ".claude"

    def arguments(self, dollars: float | None) -> str:
        # `json` would be one endless line for a user whose settings say verbose.
        flags = [
            "--verbose",
            "--output-format",
            "stream-json",
            "--max-turns",
            str(self._config.executor.max_turns),
        ]
        flags += ["--max-budget-usd", f"{dollars:.4f}"] if dollars else []
        return shlex.join([*flags, *self._model_flag("anthropic")])

    def env(self) -> dict[str, str]:
        """Its shell would give a command two minutes, and ten at most."""
        config = self._config
        longest = max(600, config.task.eval.timeout, config.executor.timeout or 0)
        limits = {"BASH_DEFAULT_TIMEOUT_MS": 600, "BASH_MAX_TIMEOUT_MS": min(longest, 20 * 86400)}
        return {
            name: os.environ.get(name, f"{seconds * 1000:.0f}") for name, seconds in limits.items()
        }

    async def ending(self, printed: str, workspace: Workspace) -> Ending | None:
        if not (result := _last(_events(printed), "result")):
            return None
        counts, report, subtype = (
            result.get("usage") or {},
            result.get("result") or "",
            result.get("subtype", ""),
        )
        cached = counts.get("cache_read_input_tokens", 0)
        usage = Usage(
            input_tokens=counts.get("input_tokens", 0)
            + counts.get("cache_creation_input_tokens", 0)
            + cached,
            output_tokens=counts.get("output_tokens", 0),
            cached_tokens=cached,
            cost=result.get("total_cost_usd"),
        )
        limits = {
            "error_max_turns": "its limit of turns",
            "error_max_budget_usd": "its limit in dollars",
        }
        if subtype in limits:
            return Ending(report, usage, limit=limits[subtype])
        error = report or "; ".join(result.get("errors") or []) or subtype
        return Ending(
            report, usage, error=error if result["is_error"] or subtype != "success" else ""
        )


class Codex(CodingAgent):
    name, home = "Codex", ".codex"

    def check(self) -> None:
        super().check()
        if self._config.budget.cost or self._config.budget.node.cost:
            raise UsageError(
                "Codex reports no cost and takes no limit, so a limit in dollars can't be kept. Remove budget.cost "
                "and budget.node.cost, and bound it with executor.timeout and coordinator.max_cycles."
            )

    def arguments(self, dollars: float | None) -> str:
        # Inside Arbor's sandbox, a second one would only take the network and the GPUs from its commands.
        mode = "danger-full-access" if choose_sandbox(self._config).sealed else "workspace-write"
        own_path = [
            "-c",
            "allow_login_shell=false",
        ]  # a login shell resets PATH, and the user's Python is gone
        return shlex.join(
            [*own_path, "--json", "--sandbox", mode, *self._model_flag("openai"), "-"]
        )

    def env(self) -> dict[str, str]:
        """It takes no key from OPENAI_API_KEY. A login goes first, since a key is billed otherwise."""
        has_login = "CODEX_API_KEY" in os.environ or (self._home / "auth.json").exists()
        return (
            {"CODEX_API_KEY": key}
            if not has_login and (key := os.environ.get("OPENAI_API_KEY"))
            else {}
        )

    async def ending(self, printed: str, workspace: Workspace) -> Ending | None:
        events = _events(printed)
        if not (turn := _last(events, "turn.completed", "turn.failed")):
            return None
        if turn["type"] == "turn.failed":
            return Ending("", Usage(cost=None), error=turn["error"]["message"])
        counts = turn["usage"]
        usage = Usage(
            input_tokens=counts["input_tokens"],
            output_tokens=counts["output_tokens"],
            cached_tokens=counts.get("cached_input_tokens", 0),
            cost=None,
        )
        said = _last(
            [event["item"] for event in events if event.get("type") == "item.completed"],
            "agent_message",
        )
        return Ending(said.get("text", ""), usage)


class MiniSweAgent(CodingAgent):
    """It calls litellm too, so it takes the executor's model as it is set here. With none, it uses its own."""

    name, home = "mini-swe-agent", ".config/mini-swe-agent"
    # Version 2.4.6 prices a reply with a module that it never imports, and litellm 1.114 no longer does that for it.
    # It would count every cost as 0, so its own agent class is loaded by way of this text.
    _SHIM = "import litellm.cost_calculator; from minisweagent.agents.interactive import InteractiveAgent"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._model = (
            model_for(config, "executor") if config.llm.executor_model or config.llm.model else None
        )
        self._file = f".arbor-{uuid.uuid4().hex}.json"
        self._trajectory = (
            f'"${{TMPDIR:-/tmp}}/{self._file}"'  # not in the worktree, where it would find it
        )

    def check(self) -> None:
        budget = self._config.budget
        if self._model and not self._model.price and (budget.cost or budget.node.cost):
            raise UsageError(
                f"{self._model.name} has no known price, so a limit in dollars can't be kept. "
                "Set llm.input_price and llm.output_price (dollars a million tokens)."
            )

    def prelude(self) -> str:
        steps = ['own="$(mktemp -d)"', f'echo "{self._SHIM}" > "$own/arbor_mini.py"']
        steps += ['export PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$own"']
        if (model := self._model) and model.own_price and model.price:
            entry = {
                "input_cost_per_token": model.price.input,
                "output_cost_per_token": model.price.output,
            }
            prices = json.dumps(
                {model.name: entry | {"litellm_provider": model.provider, "mode": "chat"}}
            )
            steps += [f'printf %s {shlex.quote(prices)} > "$own/prices.json"']
            steps += ['export LITELLM_MODEL_REGISTRY_PATH="$own/prices.json"']
        return super().prelude() + "".join(f"{step}; " for step in steps)

    def arguments(self, dollars: float | None) -> str:
        settings: dict[str, Any] = {
            "agent.agent_class": "arbor_mini.InteractiveAgent",
            "agent.step_limit": self._config.executor.max_turns,
            "agent.cost_limit": dollars or 0,
            "environment.timeout": int(
                max(600, self._config.task.eval.timeout)
            ),  # its own 30 s fit no evaluation
            "model.cost_tracking": "default"
            if dollars
            else "ignore_errors",  # "default" fails without a price
        }
        if model := self._model:
            options = {name: value for name, value in model.options.items() if name != "api_key"}
            settings |= {"model.model_name": model.name, "model.model_kwargs": options}
        flags = [
            word
            for key, value in settings.items()
            for word in ("--config", f"{key}={json.dumps(value)}")
        ]
        return f'{shlex.join(flags)} --output {self._trajectory} --task "$(cat)"'

    def env(self) -> dict[str, str]:
        env = {"MSWEA_CONFIGURED": "true"}  # or it asks its first-time questions
        env |= {
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        }
        if self._model:
            variable = f"{self._model.provider.upper()}_API_KEY"
            if key := self._model.options.get("api_key") or os.environ.get(variable):
                env[variable] = key
        return env

    async def ending(self, printed: str, workspace: Workspace) -> Ending | None:
        """It saves its trajectory after every step, so even a run that was cut short can be counted."""
        if (await workspace.run(f"mv {self._trajectory} {self._file}")).exit_code != 0:
            return None
        file = workspace.resolve(self._file)
        text = file.read_bytes()
        file.unlink()
        trajectory = json.loads(text)
        info, messages = trajectory["info"], trajectory["messages"]
        usage = self._usage(messages, info["model_stats"]["instance_cost"])
        said = [
            message["content"]
            for message in messages
            if message.get("role") == "assistant" and message["content"]
        ]
        report, status = info["submission"].strip() or "".join(said[-1:]), info["exit_status"]
        if status == "LimitsExceeded":
            return Ending(report, usage, limit="its limit of turns or dollars")
        return Ending(
            report,
            usage,
            error="" if status == "Submitted" else f"{status}: {messages[-1].get('content')}",
        )

    def _usage(self, messages: list[dict[str, Any]], cost: float) -> Usage:
        responses = [message.get("extra", {}).get("response") for message in messages]
        counts = [
            response.get("usage") or {} for response in responses if isinstance(response, dict)
        ]
        return Usage(
            input_tokens=sum(count.get("prompt_tokens", 0) for count in counts),
            output_tokens=sum(count.get("completion_tokens", 0) for count in counts),
            cached_tokens=sum(
                (count.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
                for count in counts
            ),
            cost=None if counts and not cost else cost,  # it counts an unknown price as 0
        )


AGENTS: dict[str, type[CodingAgent]] = {
    "claude_code": ClaudeCode,
    "codex": Codex,
    "mini_swe_agent": MiniSweAgent,
}


def _events(printed: str) -> list[dict[str, Any]]:
    """The lines that are JSON objects. Warnings on standard error are mixed in with them."""
    return [
        event
        for line in printed.split("\n")
        if line.startswith("{") and (event := json_object(line))
    ]


def _last(events: list[dict[str, Any]], *types: str) -> dict[str, Any]:
    return next((event for event in reversed(events) if event.get("type") in types), {})
