"""The model, for the agent and the judge. Arbor passes the study's own settings as ARBOR_LLM_*."""

import os
import warnings
from functools import cache
from typing import Any

from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_random_exponential

Message = dict[str, Any]


class OutOfCalls(Exception):
    """The model was called more often than one question allows."""


@cache
def load_litellm() -> Any:
    """Import litellm. Call this once before starting threads."""
    # Without these variables, the import calls GitHub and reads ./.env.
    os.environ.update(
        LITELLM_LOCAL_MODEL_COST_MAP="True",
        LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
        LITELLM_MODE="PRODUCTION",
    )
    # These warnings are about litellm's own types, and they would fill the log.
    warnings.filterwarnings("ignore", module="pydantic")
    import litellm

    litellm.suppress_debug_info = True
    litellm.disable_hf_tokenizer_download = True
    return litellm


def study_setting(name: str) -> str | None:
    return os.environ.get(f"ARBOR_LLM_{name}") or None


def missing_keys(model: str | None) -> list[str]:
    if study_setting("API_KEY"):
        return []
    names = load_litellm().validate_environment(model)["missing_keys"]
    return [name for name in names if name.endswith("_API_KEY")]


def may_pass(error: BaseException) -> bool:
    status = getattr(error, "status_code", 0)
    return (status in (408, 429) or status >= 500) and "insufficient_quota" not in str(error)


def cost_of(response: Any) -> float:
    """Return a call's cost by the study's own prices, or else by litellm's table."""
    input_price = study_setting("INPUT_PRICE")
    output_price = study_setting("OUTPUT_PRICE")
    if input_price and output_price:
        input_cost = float(input_price) * response.usage.prompt_tokens
        output_cost = float(output_price) * response.usage.completion_tokens
        return (input_cost + output_cost) / 1e6
    return response._hidden_params.get("response_cost") or 0.0


class Model:
    """The calls made for one question."""

    def __init__(self, name: str | None, max_calls: int) -> None:
        self.name = name or study_setting("MODEL")
        self.max_calls = max_calls
        self.calls = 0
        self.tokens = 0
        self.dollars = 0.0
        self.transcript: list[Message] = []  # the last call's messages, and its reply

    def chat(self, messages: list[Message], **options: Any) -> Message:
        """Return the assistant's whole message. `options` are litellm's, such as `tools`."""
        if self.calls >= self.max_calls:
            raise OutOfCalls
        self.calls += 1
        # A local server may need no key, but litellm insists on one.
        keyless = study_setting("BASE_URL") and missing_keys(self.name)
        retrying = Retrying(
            retry=retry_if_exception(may_pass),
            wait=wait_random_exponential(multiplier=2, max=30),
            stop=stop_after_attempt(6),
            reraise=True,
        )
        response = retrying(
            load_litellm().completion,
            model=self.name,
            messages=messages,
            base_url=study_setting("BASE_URL"),
            api_key="none" if keyless else study_setting("API_KEY"),
            timeout=600,
            max_retries=0,
            **options,
        )
        self.tokens += response.usage.total_tokens
        self.dollars += cost_of(response)
        reply: Message = response.choices[0].message.model_dump(exclude_none=True)
        self.transcript = [*messages, reply]
        return reply
