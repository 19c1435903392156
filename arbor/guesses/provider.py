"""Guesses who serves a model, and where."""

_LOCAL_URLS = {
    "ollama": "http://localhost:11434",
    "ollama_chat": "http://localhost:11434",
    "hosted_vllm": "http://localhost:8000/v1",
}


def provider_prefix(model: str, base_url: str | None) -> str:
    """Guess litellm's prefix for `llm.provider: auto`, from the model's name and its server.

    An empty prefix leaves the choice to litellm. Any other `llm.provider` overrides it.
    """
    if model.startswith("claude"):
        return "anthropic/"
    if base_url:
        return "openai/"
    return ""


def local_url(model: str) -> str:
    """Guess from a model's prefix where its server listens on this machine, or return "".

    The guess is saved as `llm.base_url`, and `arbor setup --base-url` overrides it.
    """
    provider = model.partition("/")[0]
    return _LOCAL_URLS.get(provider, "")
