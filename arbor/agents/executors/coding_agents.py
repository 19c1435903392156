"""What each coding agent is told on its command line, and how its output is read."""

import json
import os
import re
import shlex
import uuid
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from arbor.agents.llm import Model, json_object, model_for
from arbor.agents.llm.programs.claude_code import is_usage_limit, read_usage, resets_at
from arbor.agents.roles import Workspace
from arbor.agents.usage_limits import tells_of_limit
from arbor.config import Config
from arbor.config.schema.agents import program_of
from arbor.errors import UsageError
from arbor.lab import AGENT_HOMES, choose_sandbox
from arbor.tree import Usage

# In seconds, for one shell command that an agent runs.
_DEFAULT_COMMAND_TIMEOUT = 600
_MAX_COMMAND_TIMEOUT = 20 * 24 * 60 * 60
_NO_CONNECTION = re.compile(r"Connection failed|error sending request")  # in Codex's words


@dataclass(frozen=True)
class AgentResult:
    """How a coding agent's run ended."""

    report: str
    usage: Usage
    limit: str = ""  # the limit that stopped it, if one did; its edits are still scored
    error: str = ""
    is_usage_limit: bool = False  # the error is that the subscription is used up for now
    resets_at: float | None = None  # if the agent gave that as a Unix time


class CodingAgent(ABC):
    """One run of one coding agent."""

    name: str
    home: str  # its own folder, below the user's

    def __init__(self, config: Config) -> None:
        self._config = config

    def check_settings(self) -> None:
        """Refuse the settings that the agent can't honour."""
        if self._config.llm.executor_base_url:
            raise UsageError(
                f"{self.name} has its own server setting. "
                "Use that, and remove llm.executor_base_url."
            )

    def setup_commands(self) -> list[str]:
        """Return the shell commands to run before `executor.command`."""
        if self._home_folder().exists():
            return []
        # An agent that has never run makes its folder first, and not every sandbox allows that
        # in the home folder.
        return [f'export {AGENT_HOMES[self.home]}="$(mktemp -d)"']

    @abstractmethod
    def arguments(self, max_dollars: float | None) -> str:
        """Return shell text for the end of `executor.command`. The brief is on standard input."""

    @abstractmethod
    def env(self) -> dict[str, str]:
        """Return the environment variables to add."""

    @abstractmethod
    async def read_result(self, output: str, workspace: Workspace) -> AgentResult | None:
        """Return how the run ended, or None if the agent left no result."""

    def _home_folder(self) -> Path:
        moved_to = os.environ.get(AGENT_HOMES[self.home])
        return Path(moved_to) if moved_to else Path.home() / self.home

    def _model_flags(self, provider: str) -> list[str]:
        model = self._config.llm.executor_model or ""
        if program_of(model):
            _, _, model = model.partition("/")
        if not model:
            return []
        return ["--model", model.removeprefix(f"{provider}/").removeprefix("responses/")]


class ClaudeCode(CodingAgent):
    """Claude Code, which prints its result and its cost as the last of many JSON lines."""

    name = "Claude Code"
    home = ".claude"
    _LIMIT_BY_SUBTYPE = {
        "error_max_turns": "its limit of turns (executor.max_turns)",
        "error_max_budget_usd": "its limit in dollars (budget.node.cost, or budget.cost)",
    }

    def arguments(self, max_dollars: float | None) -> str:
        # The format `json` would be one endless line for a user whose settings say verbose.
        flags = ["--verbose", "--output-format", "stream-json"]
        flags += ["--max-turns", str(self._config.executor.max_turns)]
        if max_dollars:
            flags += ["--max-budget-usd", f"{max_dollars:.4f}"]
        flags += self._model_flags("anthropic")
        return shlex.join(flags)

    def env(self) -> dict[str, str]:
        """Raise its limits for a command, which are two minutes by default and ten at most."""
        config = self._config
        needed = max(
            _DEFAULT_COMMAND_TIMEOUT, config.task.eval.timeout, config.executor.timeout or 0
        )
        timeouts = {
            "BASH_DEFAULT_TIMEOUT_MS": _DEFAULT_COMMAND_TIMEOUT,
            "BASH_MAX_TIMEOUT_MS": min(needed, _MAX_COMMAND_TIMEOUT),
        }
        env = {}
        for name, seconds in timeouts.items():
            env[name] = os.environ.get(name, f"{seconds * 1000:.0f}")
        return env

    async def read_result(self, output: str, workspace: Workspace) -> AgentResult | None:
        events = _json_lines(output)
        result = _last_of_type(events, "result")
        if not result:
            return None
        report = result.get("result") or ""
        usage = read_usage(result.get("usage") or {}, self._cost(events, result))
        subtype = result.get("subtype", "")
        if subtype in self._LIMIT_BY_SUBTYPE:
            return AgentResult(report, usage, limit=self._LIMIT_BY_SUBTYPE[subtype])
        if result["is_error"] or subtype != "success":
            error = report or "; ".join(result.get("errors") or []) or subtype
            last_message = _last_of_type(events, "assistant")
            return AgentResult(
                report,
                usage,
                error=error,
                is_usage_limit=is_usage_limit(last_message) or tells_of_limit(error),
                resets_at=resets_at(last_message),
            )
        return AgentResult(report, usage)

    def _cost(self, events: list[dict[str, Any]], result: dict[str, Any]) -> float | None:
        """Return what the run cost. On a subscription, its figure is only what a key would pay."""
        is_subscription = bool(_last_of_type(events, "rate_limit_event"))
        budget = self._config.budget
        if is_subscription and not (budget.needs_prices or budget.node.cost):
            return None
        return result.get("total_cost_usd")


class Codex(CodingAgent):
    """Codex, which reports its tokens and no cost."""

    name = "Codex"
    home = ".codex"

    def check_settings(self) -> None:
        super().check_settings()
        if self._config.budget.needs_prices or self._config.budget.node.cost:
            raise UsageError(
                "Codex reports no cost and takes no limit, so a limit in dollars can't be kept. "
                "Remove budget.cost and budget.node.cost, and bound it with executor.timeout "
                "and coordinator.max_cycles."
            )

    def arguments(self, max_dollars: float | None) -> str:
        # Or it would try for ever, and silently, to reach a server that is closed to it.
        flags = ["-c", "features.unbounded_connection_retries=false"]
        # A login shell resets PATH, and the user's Python would be gone.
        flags += ["-c", "allow_login_shell=false", "--json"]
        # Inside Arbor's sandbox, a second one would only take the network and the GPUs from its
        # commands.
        is_sandboxed = choose_sandbox(self._config).sealed
        flags += ["--sandbox", "danger-full-access" if is_sandboxed else "workspace-write"]
        flags += self._model_flags("openai")
        flags.append("-")  # read the brief from standard input
        return shlex.join(flags)

    def env(self) -> dict[str, str]:
        """Pass on OPENAI_API_KEY, which Codex doesn't read, under the name that it does.

        A login goes first, since a key is billed separately.
        """
        has_login = "CODEX_API_KEY" in os.environ or (self._home_folder() / "auth.json").exists()
        key = os.environ.get("OPENAI_API_KEY")
        if has_login or not key:
            return {}
        return {"CODEX_API_KEY": key}

    async def read_result(self, output: str, workspace: Workspace) -> AgentResult | None:
        events = _json_lines(output)
        turn = _last_of_type(events, "turn.completed", "turn.failed")
        if not turn:
            return None
        if turn["type"] == "turn.failed":
            error = turn["error"]["message"]
            if _NO_CONNECTION.search(error):
                error += ". If its server is on this machine, add the port to sandbox.ports."
            usage = Usage(cost=None)
            return AgentResult("", usage, error=error, is_usage_limit=tells_of_limit(error))
        counts = turn["usage"]
        usage = Usage(
            input_tokens=counts["input_tokens"],
            output_tokens=counts["output_tokens"],
            cached_tokens=counts.get("cached_input_tokens", 0),
            cost=None,
        )
        items = [event["item"] for event in events if event.get("type") == "item.completed"]
        last_message = _last_of_type(items, "agent_message")
        return AgentResult(last_message.get("text", ""), usage)


class MiniSweAgent(CodingAgent):
    """mini-swe-agent, which calls litellm as Arbor does.

    So it takes the executor's model as it is set here. If none is set, it uses its own.
    """

    name = "mini-swe-agent"
    home = ".config/mini-swe-agent"
    # Version 2.4.6 prices a reply with a module that it never imports, and litellm 1.114 no longer
    # imports it either. Every cost would count as 0, so its agent class is loaded through this.
    _SHIM = (
        "import litellm.cost_calculator; "
        "from minisweagent.agents.interactive import InteractiveAgent"
    )

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._model: Model | None = None
        name = config.llm.executor_model or config.llm.model
        if name and not program_of(name):
            self._model = model_for(config, "executor")
        self._trajectory_name = f".arbor-{uuid.uuid4().hex}.json"
        # This is shell text. The file is outside the worktree, where the agent would come upon it.
        self._trajectory_path = f'"${{TMPDIR:-/tmp}}/{self._trajectory_name}"'

    def check_settings(self) -> None:
        budget = self._config.budget
        has_dollar_limit = budget.needs_prices or budget.node.cost
        if has_dollar_limit and self._model and not self._model.price:
            raise UsageError(
                f"{self._model.name} has no known price, so a limit in dollars can't be kept. "
                "Set llm.input_price and llm.output_price (dollars a million tokens)."
            )

    def setup_commands(self) -> list[str]:
        commands = [
            *super().setup_commands(),
            'scratch="$(mktemp -d)"',
            f'echo "{self._SHIM}" > "$scratch/arbor_mini.py"',
            'export PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$scratch"',
        ]
        model = self._model
        if model and model.own_price and model.price:
            entry = {
                "input_cost_per_token": model.price.input,
                "output_cost_per_token": model.price.output,
                "litellm_provider": model.provider,
                "mode": "chat",
            }
            prices = json.dumps({model.name: entry})
            commands.append(f'printf %s {shlex.quote(prices)} > "$scratch/prices.json"')
            commands.append('export LITELLM_MODEL_REGISTRY_PATH="$scratch/prices.json"')
        return commands

    def arguments(self, max_dollars: float | None) -> str:
        # Its own timeout of 30 s fits no evaluation.
        timeout = max(_DEFAULT_COMMAND_TIMEOUT, self._config.task.eval.timeout)
        settings: dict[str, Any] = {
            "agent.agent_class": "arbor_mini.InteractiveAgent",
            "agent.step_limit": self._config.executor.max_turns,
            "agent.cost_limit": max_dollars or 0,
            "environment.timeout": int(timeout),
            # "default" fails if the model has no price.
            "model.cost_tracking": "default" if max_dollars else "ignore_errors",
        }
        if self._model:
            options = dict(self._model.options)
            options.pop("api_key", None)  # it goes in the environment
            settings["model.model_name"] = self._model.name
            settings["model.model_kwargs"] = options
        flags = []
        for key, value in settings.items():
            flags += ["--config", f"{key}={json.dumps(value)}"]
        return f'{shlex.join(flags)} --output {self._trajectory_path} --task "$(cat)"'

    def env(self) -> dict[str, str]:
        env = {
            "MSWEA_CONFIGURED": "true",  # or it asks its first-time questions
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        }
        if self._model:
            variable = f"{self._model.provider.upper()}_API_KEY"
            key = self._model.options.get("api_key") or os.environ.get(variable)
            if key:
                env[variable] = key
        return env

    async def read_result(self, output: str, workspace: Workspace) -> AgentResult | None:
        """Read its trajectory. That is saved after every step, so a run cut short counts too."""
        trajectory = await self._take_trajectory(workspace)
        if trajectory is None:
            return None
        info = trajectory["info"]
        messages = trajectory["messages"]
        usage = self._usage(messages, info["model_stats"]["instance_cost"])
        report = info["submission"].strip() or self._last_reply(messages)
        status = info["exit_status"]
        if status == "Submitted":
            return AgentResult(report, usage)
        if status == "LimitsExceeded":
            keys = "executor.max_turns, budget.node.cost or budget.cost"
            return AgentResult(report, usage, limit=f"its limit of turns or dollars ({keys})")
        return AgentResult(report, usage, error=f"{status}: {messages[-1].get('content')}")

    async def _take_trajectory(self, workspace: Workspace) -> Any:
        """Fetch the file from the sandbox by way of the worktree, and remove it."""
        moved = await workspace.run(f"mv {self._trajectory_path} {self._trajectory_name}")
        if moved.exit_code != 0:
            return None
        file = workspace.resolve(self._trajectory_name)
        content = file.read_bytes()
        file.unlink()
        return json.loads(content)

    def _last_reply(self, messages: list[dict[str, Any]]) -> str:
        for message in reversed(messages):
            if message.get("role") == "assistant" and message["content"]:
                return str(message["content"])
        return ""

    def _usage(self, messages: list[dict[str, Any]], cost: float) -> Usage:
        calls = []
        for message in messages:
            response = message.get("extra", {}).get("response")
            if isinstance(response, dict):
                calls.append(response.get("usage") or {})
        prompt_details = [call.get("prompt_tokens_details") or {} for call in calls]
        # It counts an unknown price as 0.
        is_cost_unknown = bool(calls) and not cost
        return Usage(
            input_tokens=sum(call.get("prompt_tokens", 0) for call in calls),
            output_tokens=sum(call.get("completion_tokens", 0) for call in calls),
            cached_tokens=sum(details.get("cached_tokens") or 0 for details in prompt_details),
            cost=None if is_cost_unknown else cost,
        )


CODING_AGENTS: dict[str, type[CodingAgent]] = {
    "claude_code": ClaudeCode,
    "codex": Codex,
    "mini_swe_agent": MiniSweAgent,
}


def _json_lines(output: str) -> list[dict[str, Any]]:
    """Parse the lines that are JSON objects. Warnings on standard error are mixed in with them."""
    events = []
    for line in output.split("\n"):
        event = json_object(line) if line.startswith("{") else None
        if event:
            events.append(event)
    return events


def _last_of_type(events: list[dict[str, Any]], *types: str) -> dict[str, Any]:
    """Return the last event of one of these types, or an empty one."""
    matches = [event for event in events if event.get("type") in types]
    return matches[-1] if matches else {}
