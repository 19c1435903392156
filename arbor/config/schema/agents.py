"""Defines the settings of the models, and of the roles that they play."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from arbor.bundled import CONF
from arbor.config.schema.section import Section, Strings, without_nulls
from arbor.config.schema.typed import Count, Dollars, Seconds, Share

_CODING_AGENTS = ("claude_code", "codex", "mini_swe_agent")
# With the user's login, each of these can play a role in place of a provider's model.
PROGRAMS = ("claude_code", "codex")


def program_of(model: str | None) -> str | None:
    """Return the program that a model's name stands for, as `codex` and `codex/NAME` do."""
    program = (model or "").partition("/")[0]
    return program if program in PROGRAMS else None


class LlmSettings(Section):
    """Which language models Arbor calls, where, and how."""

    model: str | None = None
    """The [model](models.md), by its litellm name, such as `anthropic/NAME`. To use [your
    subscription](subscriptions.md), write `claude_code` or `codex`, or add a model as in
    `codex/NAME`."""
    coordinator_model: str | None = None
    """A model for the strategist and the reviewer, in place of `llm.model`."""
    executor_model: str | None = None
    """A model for the executor, in place of `llm.model`."""
    fallback_models: Strings = []
    """Models that take over, in this order, if the provider of the one before stays down."""
    base_url: str | None = None
    """The address of the model's server, if it isn't the provider's usual one."""
    coordinator_base_url: str | None = None
    """The address of the server for `llm.coordinator_model`, if that is a different one."""
    executor_base_url: str | None = None
    """The address of the server for `llm.executor_model`, if that is a different one."""
    api_key: SecretStr | None = None
    """The provider's API key. By default it comes from the provider's usual environment variable.
    Arbor never prints it, or stores it with a study."""
    max_tokens: Count | None = Field(None, gt=0)
    """The most tokens that one reply may have."""
    temperature: float | None = None
    """The sampling temperature. It is sent only if you set it."""
    top_p: float | None = None
    """The threshold for nucleus sampling. It is sent only if you set it."""
    reasoning_effort: str | None = None
    """How hard a reasoning model thinks, such as `low` or `high`. It is sent only if you set it."""
    thinking_budget_tokens: Count | None = Field(None, gt=0)
    """How many tokens the model may spend on thinking in one reply. It is sent only if you set
    it."""
    images: bool | None = None
    """Whether the models can be shown [pictures](training.md#what-models-see). By default Arbor
    asks litellm."""
    timeout: Seconds = 600
    """How long a call may stay silent before Arbor gives it up."""
    max_retries: int = Field(6, ge=0)
    """How many times Arbor retries a call that failed."""
    input_price: Dollars | None = Field(None, ge=0)
    """The price of a million input tokens, in dollars. By default it is litellm's listed price."""
    output_price: Dollars | None = Field(None, ge=0)
    """The price of a million output tokens, in dollars. By default it is litellm's listed price."""


class ContextSettings(Section):
    """How long a conversation with a model may grow before it is summarized."""

    window: Count | None = Field(None, gt=0)
    """The model's context window, in tokens. By default it is litellm's figure, or 128,000 if
    litellm has none. Set it for a small local model."""
    compact_threshold: Share = Field(0.8, gt=0, le=1)
    """When a conversation fills this share of the window, the model summarizes it and goes on from
    the summary."""


class StrategistSettings(Section):
    """The strategist is the role that proposes hypotheses."""

    kind: Literal["auto", "llm", "search", "none"] = "auto"
    """`llm` asks a model. `search` tries the values in `task.space`. `none` tries only your
    `ideas`. `auto` takes the first of these that you have set up."""
    max_turns: int = Field(20, gt=0)
    """The most model calls that the strategist may make for one plan."""


class ExecutorSettings(Section):
    """The executor is the role that edits the code to try a hypothesis."""

    kind: Literal["llm", "command", "claude_code", "codex", "mini_swe_agent"] = "llm"
    """`llm` is Arbor's own agent, and `command` runs `executor.command`. `claude_code`, `codex` and
    `mini_swe_agent` run [that coding agent](other-agents.md)."""
    command: str | None = None
    """A shell command that makes the edits. It gets the task and the hypothesis on standard
    input."""
    max_turns: int = Field(50, gt=0)
    """The most model calls that the executor may make for one node."""
    timeout: Seconds | None = None
    """The time limit for one node's edits."""
    env: Strings = []
    """Environment variables that only the executor's command gets, such as its API key."""
    logins: Strings = []
    """Files and folders that only the executor's command may read and write, such as its login."""

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, data: Any) -> Any:
        """Make `kind: codex` beside other keys mean what `executor=codex` does."""
        if not isinstance(data, dict) or data.get("kind") not in _CODING_AGENTS:
            return data
        # Imported late, since most commands read no YAML.
        from arbor.config.loading.files import read_yaml

        preset = read_yaml(CONF / "executor" / f"{data['kind']}.yaml")
        return preset | without_nulls(data)


class PromptsSettings(Section):
    """Your own words, which Arbor adds to its prompts."""

    coordinator: str = ""
    """Text that goes at the top of the strategist's instructions."""
    first_ideation: str = ""
    """Text that is added when the strategist is first asked for ideas."""
    ideation: str = ""
    """Text that is added every time that the strategist is asked for ideas."""
    decisions: str = ""
    """Text that is added to the strategist's rules on when to give up a direction or stop."""
    executor: str = ""
    """Text that goes at the top of the executor's instructions."""
    executor_workflow: str = ""
    """Text that is added to the executor's rules on how to work."""


class SkillsSettings(Section):
    """Skills are written advice that the strategist and the executor can load."""

    enabled: bool = True
    """Whether the model is offered any [skills](plugins.md#skills)."""
    disabled: Strings = []
    """The names of skills to leave out."""


Backend = Literal["arxiv", "brave", "searxng"]
Address = Annotated[str, Field(pattern=r"^https?://\S+$")]


def _wrap_lone_name(names: Any) -> Any:
    return [names] if isinstance(names, str) else names


Backends = Annotated[list[Backend], BeforeValidator(_wrap_lone_name), Field(min_length=1)]


class ScoutSettings(Section):
    """The scout searches the literature for work that is related to a hypothesis."""

    enabled: bool = False
    """Whether [the literature search](scout.md) runs."""
    backends: Backends = ["arxiv"]
    """Where it searches: any of `arxiv`, `brave` and `searxng`."""
    max_sources: int = Field(5, ge=1, le=20)
    """The most sources that it keeps for one node, up to 20."""
    timeout: Seconds = 60
    """The time limit for one node's search, including any wait for arXiv's rate limit."""
    arxiv_url: Address = "https://export.arxiv.org/api/query"
    """The address of arXiv's API."""
    brave_url: Address = "https://api.search.brave.com/res/v1/web/search"
    """The address of Brave's search API."""
    searxng_url: Address | None = None
    """The address of your SearXNG server, as in `http://localhost:8080/search`."""

    @model_validator(mode="after")
    def _check_searxng_address(self) -> Self:
        if "searxng" in self.backends and not self.searxng_url:
            raise ValueError(
                "the searxng back end needs scout.searxng_url, as in http://localhost:8080/search"
            )
        return self
