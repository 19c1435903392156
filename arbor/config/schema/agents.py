"""The models, and the roles that they play."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from arbor.bundled import CONF
from arbor.config.loading.files import read_yaml
from arbor.config.schema.section import Section, Strings
from arbor.config.schema.typed import Count, Dollars, Seconds, Share


class LlmSettings(Section):
    model: str | None = None  # any litellm model name
    coordinator_model: str | None = None
    executor_model: str | None = None
    fallback_models: Strings = []  # each takes over when the provider of the one before it stays down
    base_url: str | None = None
    coordinator_base_url: str | None = None  # for a role whose model is served elsewhere
    executor_base_url: str | None = None
    api_key: SecretStr | None = None
    max_tokens: Count | None = Field(None, gt=0)
    temperature: float | None = None
    top_p: float | None = None
    reasoning_effort: str | None = None
    thinking_budget_tokens: Count | None = Field(None, gt=0)
    timeout: Seconds = 600  # of silence
    max_retries: int = Field(6, ge=0)
    input_price: Dollars | None = Field(
        None, ge=0
    )  # dollars a million tokens, where litellm has no price
    output_price: Dollars | None = Field(None, ge=0)


class ContextSettings(Section):
    window: Count | None = Field(None, gt=0)  # tokens; default: what litellm knows of the model
    compact_threshold: Share = Field(0.8, gt=0, le=1)


class StrategistSettings(Section):
    kind: Literal["auto", "llm", "search", "none"] = "auto"
    max_turns: int = Field(20, gt=0)


class ExecutorSettings(Section):
    kind: Literal["llm", "command", "claude_code", "codex", "mini_swe_agent"] = "llm"
    command: str | None = None
    max_turns: int = Field(50, gt=0)
    timeout: Seconds | None = None  # one node's time to implement
    env: Strings = []  # variables that only the executor's command gets, such as its API key
    logins: Strings = []  # its own files and folders, masked from every other command

    @model_validator(mode="before")
    @classmethod
    def _kind_brings_its_preset(cls, data: Any) -> Any:
        """`kind: codex` beside other keys means what `executor=codex` does."""
        if not isinstance(data, dict) or data.get("kind") not in (
            "claude_code",
            "codex",
            "mini_swe_agent",
        ):
            return data
        preset = read_yaml(CONF / "executor" / f"{data['kind']}.yaml")
        return preset | {key: value for key, value in data.items() if value is not None}


class PromptsSettings(Section):
    """A user's or a plugin's words, added to the prompts."""

    coordinator: str = ""
    first_ideation: str = ""
    ideation: str = ""
    decisions: str = ""
    executor: str = ""
    executor_workflow: str = ""


class SkillsSettings(Section):
    enabled: bool = True
    disabled: Strings = []


Backend = Literal["arxiv", "brave", "searxng"]
Address = Annotated[str, Field(pattern=r"^https?://\S+$")]


class ScoutSettings(Section):
    enabled: bool = False
    backends: Annotated[
        list[Backend],
        BeforeValidator(lambda names: [names] if isinstance(names, str) else names),
        Field(min_length=1),
    ] = ["arxiv"]
    max_sources: int = Field(5, ge=1, le=20)  # for one node; Brave gives no more than 20
    timeout: Seconds = 60  # for one node, the wait for arXiv's rate limit included
    arxiv_url: Address = "https://export.arxiv.org/api/query"
    brave_url: Address = "https://api.search.brave.com/res/v1/web/search"
    searxng_url: Address | None = None

    @model_validator(mode="after")
    def _searxng_has_an_address(self) -> Self:
        if "searxng" in self.backends and not self.searxng_url:
            raise ValueError(
                "the searxng back end needs scout.searxng_url, as in http://localhost:8080/search"
            )
        return self
