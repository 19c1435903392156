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
    """Which models are called, where, and how."""

    model: str | None = None  # any litellm model name, or one of `PROGRAMS`
    coordinator_model: str | None = None
    executor_model: str | None = None
    # Each takes over when the provider of the one before it stays down.
    fallback_models: Strings = []
    base_url: str | None = None
    coordinator_base_url: str | None = None  # for a role whose model is served elsewhere
    executor_base_url: str | None = None
    api_key: SecretStr | None = None
    max_tokens: Count | None = Field(None, gt=0)
    temperature: float | None = None
    top_p: float | None = None
    reasoning_effort: str | None = None
    thinking_budget_tokens: Count | None = Field(None, gt=0)
    images: bool | None = None  # whether the models take pictures; default: what litellm knows
    timeout: Seconds = 600  # of silence
    max_retries: int = Field(6, ge=0)
    # Prices are in dollars a million tokens, for models of which litellm has none.
    input_price: Dollars | None = Field(None, ge=0)
    output_price: Dollars | None = Field(None, ge=0)


class ContextSettings(Section):
    """How long a conversation may grow before it is compacted."""

    window: Count | None = Field(None, gt=0)  # tokens; default: what litellm knows of the model
    compact_threshold: Share = Field(0.8, gt=0, le=1)


class StrategistSettings(Section):
    """The role that has the ideas."""

    kind: Literal["auto", "llm", "search", "none"] = "auto"
    max_turns: int = Field(20, gt=0)


class ExecutorSettings(Section):
    """The role that makes the edits."""

    kind: Literal["llm", "command", "claude_code", "codex", "mini_swe_agent"] = "llm"
    command: str | None = None
    max_turns: int = Field(50, gt=0)
    timeout: Seconds | None = None  # one node's time to implement
    env: Strings = []  # variables that only the executor's command gets, such as its API key
    logins: Strings = []  # its own files and folders, masked from every other command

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
    """A user's or a plugin's words, added to the prompts."""

    coordinator: str = ""
    first_ideation: str = ""
    ideation: str = ""
    decisions: str = ""
    executor: str = ""
    executor_workflow: str = ""


class SkillsSettings(Section):
    """Which playbooks the agents may load."""

    enabled: bool = True
    disabled: Strings = []


Backend = Literal["arxiv", "brave", "searxng"]
Address = Annotated[str, Field(pattern=r"^https?://\S+$")]


def _wrap_lone_name(names: Any) -> Any:
    return [names] if isinstance(names, str) else names


Backends = Annotated[list[Backend], BeforeValidator(_wrap_lone_name), Field(min_length=1)]


class ScoutSettings(Section):
    """The literature search."""

    enabled: bool = False
    backends: Backends = ["arxiv"]
    max_sources: int = Field(5, ge=1, le=20)  # for one node; Brave gives no more than 20
    timeout: Seconds = 60  # for one node, the wait for arXiv's rate limit included
    arxiv_url: Address = "https://export.arxiv.org/api/query"
    brave_url: Address = "https://api.search.brave.com/res/v1/web/search"
    searxng_url: Address | None = None

    @model_validator(mode="after")
    def _check_searxng_address(self) -> Self:
        if "searxng" in self.backends and not self.searxng_url:
            raise ValueError(
                "the searxng back end needs scout.searxng_url, as in http://localhost:8080/search"
            )
        return self
