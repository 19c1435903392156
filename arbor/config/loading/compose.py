"""Composes the layers with Hydra, and checks the result against the schema."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import OmegaConf
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from arbor.bundled import CONF
from arbor.config import keys
from arbor.config.keys import Key, dotted
from arbor.config.loading import compat, groups, precedence
from arbor.config.loading.layer import COMMAND_LINE, SECTION_GROUPS, Layer, union
from arbor.config.loading.overrides import command_line
from arbor.config.schema.config import Config
from arbor.config.settings import Invocation, Settings
from arbor.errors import UsageError
from arbor.text import one_line

_STORE = "arbor_layers"
_lock = threading.RLock()
SAFEGUARDS = ("protected", "hidden", "labels", "answers", "required_outputs")


def compose(invocation: Invocation) -> Settings:
    layers = precedence.layers(invocation)
    config = build(layers)
    repo = invocation.cwd
    if config.task.example:
        task = next(
            (layer.file for layer in layers if layer.file and precedence.EXAMPLE in layer.values),
            None,
        )
        repo = (
            repo
            / "arbor-work"
            / (layers[-1].choices.get("task") or (task or Path(config.task.example)).stem)
        )
    files = {layer.file for layer in layers if layer.file and _tells_the_task(layer)}
    if project := precedence.project_file(invocation):
        files.add(project)
    if invocation.config_file:  # so that it composes alike from any folder
        invocation = invocation.model_copy(update={"config_file": project})
    private = sorted(str(file.relative_to(repo)) for file in files if file.is_relative_to(repo))
    notices = [notice for layer in layers for notice in layer.notices]
    is_preset = {
        key: layer.file and groups.is_built_in(layer.file)
        for layer in layers
        for key in layer.values
    }
    return Settings(
        config, repo, invocation, private, notices, frozenset(filter(is_preset.get, is_preset))
    )


def rebuild(stored: dict[str, Any], overrides: list[str], cwd: Path) -> Config:
    """Return a study's stored config, with what was typed on top."""
    typed = command_line(overrides)
    layers = [Layer.of(stored, "the stored study")]
    for group, option in typed.choices.items():
        if group not in SECTION_GROUPS:
            raise UsageError(
                f"{group}={option} can't be applied to a stored study. Set single keys instead."
            )
        layers.append(groups.load(group, option, cwd).layer)
    return build([*layers, typed])


def build(layers: list[Layer]) -> Config:
    data = _merge(layers)
    _keep_safeguards(data, layers)
    _name_models(data, layers)
    _keep_endpoint_to_its_provider(data, layers)
    try:
        return Config.model_validate(data)
    except ValidationError as error:
        raise _refusal(error.errors()[0], layers) from None


def _tells_the_task(layer: Layer) -> bool:
    return any(key[0] in ("task", "hooks") or keys.is_secret(key[-1]) for key in layer.values)


def _each(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _each(item, kind, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_each(item, kind, change) for item in value]
    return change(value) if isinstance(value, kind) else value


def _without_nulls(data: dict[str, Any]) -> dict[str, Any]:
    return {
        k: _without_nulls(v) if isinstance(v, dict) else v for k, v in data.items() if v is not None
    }


def _merge(layers: list[Layer]) -> dict[str, Any]:
    """Each layer is an entry of Hydra's defaults list. Text goes as bytes, in which `${` and `???` mean nothing."""
    with hydra_session():
        store = ConfigStore.instance()
        try:
            for index, layer in enumerate(layers):
                node = _each(
                    keys.nested(layer.values), str, lambda text: text.encode(errors="surrogatepass")
                )
                store.store(group=_STORE, name=f"layer{index}", node=node, package="_global_")
            defaults = [f"layer{index}" for index in range(len(layers))]
            store.store(
                group=_STORE,
                name="root",
                node={"defaults": [*defaults, "_self_"]},
                package="_global_",
            )
            composed = OmegaConf.to_container(hydra.compose(f"{_STORE}/root"))
        except HydraException:
            raise UsageError(_clash(layers)) from None
        finally:
            store.repo.pop(_STORE, None)
    return _without_nulls(_each(composed, bytes, lambda data: data.decode(errors="surrogatepass")))


def _clash(layers: list[Layer]) -> str:
    """Hydra can't merge a list with keys."""
    sections = {
        key[:length] for layer in layers for key in layer.values for length in range(len(key))
    }
    lists = [
        (layer, key)
        for layer in layers
        for key, value in layer.values.items()
        if isinstance(value, list)
    ]
    layer, key = next((layer, key) for layer, key in lists if key in sections)
    return f"{layer.source}: {dotted(key)}: is a list here, and holds keys elsewhere. Write both alike."


def _keep_safeguards(data: dict[str, Any], layers: list[Layer]) -> None:
    """Files add to each other's off-limits paths. Only the command line can take one away."""
    for name in SAFEGUARDS:
        givers = [layer for layer in layers if ("task", name) in layer.values]
        if (
            len(givers) > 1
            and givers[-1].source != COMMAND_LINE
            and isinstance(data.get("task"), dict)
        ):
            data["task"][name] = union(*(layer.values["task", name] for layer in givers))


def _origin(key: Key, layers: list[Layer]) -> int:
    """The strongest layer that sets the key, or something in or around it."""
    touches = (
        any(other[: len(key)] == key[: len(other)] for other in layer.values) for layer in layers
    )
    return max((index for index, touched in enumerate(touches) if touched), default=len(layers) - 1)


def _name_models(data: dict[str, Any], layers: list[Layer]) -> None:
    llm = data.get("llm", {})
    if not (provider := llm.pop("provider", None)):
        return
    origin = _origin(compat.PROVIDER, layers)
    for name in [name for name in llm if name.endswith("model")]:
        names_its_own = "/" in str(llm[name]) and _origin(("llm", name), layers) > origin
        if not names_its_own:
            try:
                llm[name] = compat.litellm_name(str(llm[name]), str(provider), llm.get("base_url"))
            except UsageError as error:
                raise UsageError(f"{layers[origin].source}: {error}") from None


def _keep_endpoint_to_its_provider(data: dict[str, Any], layers: list[Layer]) -> None:
    """A key or a URL that a file gives with one provider's model must not serve another provider's."""
    llm = data.get("llm", {})
    for name in [name for name in ("api_key", "base_url") if name in llm]:
        layer = layers[_origin(("llm", name), layers)]
        theirs = str(layer.values.get(("llm", "model")) or "")
        if theirs and (provider := layer.values.get(compat.PROVIDER)):
            theirs = compat.litellm_name(
                theirs, str(provider), layer.values.get(("llm", "base_url"))
            )
        models = [theirs, str(llm.get("model", ""))]
        is_replaced = _origin(("llm", "model"), layers) > layers.index(layer)
        if (
            is_replaced
            and all("/" in model for model in models)
            and len({m.partition("/")[0] for m in models}) > 1
        ):
            del llm[name]
            layer.notices.append(
                f"{layer.source}: llm.{name} belongs to {models[0]}, and is not used for {models[1]}."
            )


def _refusal(error: ErrorDetails, layers: list[Layer]) -> UsageError:
    key: Key = ()
    for part in error["loc"]:  # pydantic adds list positions and the members of unions
        if keys.kinds((*key, str(part))):
            key = (*key, str(part))
    problem = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if error["type"] == "model_type":
        problem = f"should hold keys ({', '.join(keys.children(key))})"
    elif error["type"] == "missing":
        problem = "is missing"
    elif error["type"] == "string_type" and keys.children(key):
        problem = f"should be text, or hold keys ({', '.join(keys.children(key))})"
    elif error["type"] == "string_type" and isinstance(error["input"], dict):
        problem = "should be text. Put quotes around text that holds ': '"
    is_shown = isinstance(error["input"], str | int | float) and not keys.is_secret(dotted(key))
    found = f" (found {one_line(repr(error['input']), 60)})" if is_shown else ""
    where = ": ".join(filter(None, [layers[_origin(key, layers)].source, dotted(key)]))
    return UsageError(
        f"{where}: {problem.rstrip('.')}{found}.", public=f"{where}: {problem.rstrip('.')}."
    )


@contextmanager
def hydra_session() -> Iterator[GlobalHydra]:
    """Hydra's one global instance, borrowed from a sweep or from the caller's own app, and given back."""
    with _lock:
        theirs = GlobalHydra.instance().hydra
        GlobalHydra.instance().clear()
        try:
            with hydra.initialize_config_dir(str(CONF), version_base=None):
                yield GlobalHydra.instance()
        finally:
            GlobalHydra.instance().hydra = theirs
