"""Keeps the model, its provider, its key and its URL together, though several layers give them."""

from typing import Any

from arbor.config.loading import compat
from arbor.config.loading.layer import Layer, strongest_setter
from arbor.errors import UsageError

_MODEL = ("llm", "model")


def prefix_models(llm: dict[str, Any], layers: list[Layer]) -> None:
    """Turn `llm.provider` into the prefix of each model's name."""
    provider = llm.pop("provider", None)
    if not provider:
        return
    provider_position = strongest_setter(compat.PROVIDER, layers)
    for name in [name for name in llm if name.endswith("model")]:
        model = str(llm[name])
        if "/" in model and strongest_setter(("llm", name), layers) > provider_position:
            continue  # a stronger layer names another provider
        try:
            llm[name] = compat.litellm_name(model, str(provider), llm.get("base_url"))
        except UsageError as error:
            raise UsageError(f"{layers[provider_position].source}: {error}") from None


def drop_foreign_endpoint(llm: dict[str, Any], layers: list[Layer]) -> None:
    """Remove a key or URL that a file gives with the model of another provider than is used."""
    model = str(llm.get("model", ""))
    for name in ("api_key", "base_url"):
        if name not in llm:
            continue
        position = strongest_setter(("llm", name), layers)
        layer = layers[position]
        layers_model = _model_of(layer)
        is_replaced = strongest_setter(_MODEL, layers) > position
        if not is_replaced or not _have_different_providers(layers_model, model):
            continue
        del llm[name]
        problem = f"llm.{name} belongs to {layers_model}, and is not used for {model}."
        notice = f"{layer.source}: {problem}"
        if notice not in layer.notices:
            layer.notices.append(notice)


def _model_of(layer: Layer) -> str:
    model = str(layer.values.get(_MODEL) or "")
    provider = layer.values.get(compat.PROVIDER)
    if model and provider:
        return compat.litellm_name(model, str(provider), layer.values.get(("llm", "base_url")))
    return model


def _have_different_providers(first: str, second: str) -> bool:
    if "/" not in first or "/" not in second:
        return False
    return first.partition("/")[0] != second.partition("/")[0]
