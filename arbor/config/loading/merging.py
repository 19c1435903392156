"""Has Hydra compose the selected layers, by the defaults list of conf/config.yaml."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import hydra
from hydra.conf import HydraConf
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf

from arbor.bundled import CONF
from arbor.config import keys
from arbor.config.loading.defaults_list import SELF
from arbor.config.loading.files import read_yaml
from arbor.config.loading.layer import Layer
from arbor.errors import UsageError

ROOT_CONFIG = "config"

_lock = threading.RLock()


@cache
def slot_names() -> list[str]:
    """Return the slots of the root config's defaults list, the weakest first."""
    entries = read_yaml(CONF / f"{ROOT_CONFIG}.yaml")["defaults"]
    return [name for entry in entries for name in entry]


def merge(slots: dict[str, Layer]) -> tuple[dict[str, Any], list[Layer]]:
    """Return the merged settings, and the layers in the order in which Hydra merged them."""
    with hydra_session() as session, _empty_config_store():
        stored: dict[str, Layer] = {}
        overrides = []
        for slot, layer in slots.items():
            overrides.append(f"{slot}={_store(layer, slot, stored)}")

        loader = session.config_loader()
        entries = loader.compute_defaults_list(ROOT_CONFIG, overrides, RunMode.RUN).defaults
        layers = [stored[entry.config_path] for entry in entries if entry.config_path in stored]
        try:
            composed = hydra.compose(ROOT_CONFIG, overrides)
        except HydraException:
            _refuse_list_beside_keys(layers)
            raise
    data = _convert(OmegaConf.to_container(composed), bytes, _decode)
    return _without_nulls(data), layers


@contextmanager
def hydra_session() -> Iterator[GlobalHydra]:
    """Borrow Hydra's one global instance from a sweep or from the caller's own app."""
    with _lock:
        borrowed = GlobalHydra.instance().hydra
        GlobalHydra.instance().clear()
        try:
            with hydra.initialize_config_dir(str(CONF), version_base=None):
                yield GlobalHydra.instance()
        finally:
            GlobalHydra.instance().hydra = borrowed


@contextmanager
def _empty_config_store() -> Iterator[None]:
    """Set aside what the caller's own app has stored, which may be named `config` or `task` too."""
    store = ConfigStore.instance()
    borrowed = store.repo
    store.repo = {}
    try:
        # Hydra's own defaults, for logging, help and launchers, would take most of the time.
        store.store(group="hydra", name="config", node=HydraConf(defaults=[]))
        yield
    finally:
        store.repo = borrowed


def _store(layer: Layer, slot: str, stored: dict[str, Layer]) -> str:
    """Put a layer and its defaults into Hydra's store and into `stored`, and return its name.

    Hydra would read the files as YAML 1.1, and knows none of the older key names. The name is a
    number, since a file's own may hold characters that mean something in a defaults list.
    """
    name = f"layer{len(stored)}"
    stored[f"{slot}/{name}"] = layer
    before_self: list[str] = []
    after_self: list[str] = []
    for default in layer.defaults:
        side = after_self if default.is_after_self else before_self
        side.append(_store(default.layer, slot, stored))

    # Text goes as bytes, in which `${` and `???` mean nothing to OmegaConf, so no resolver can run.
    node = _convert(keys.nested(layer.values), str, _encode)
    if layer.defaults:
        node["defaults"] = [*before_self, SELF, *after_self]
    ConfigStore.instance().store(group=slot, name=name, node=node, package="_global_")
    return name


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _decode(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


def _convert(data: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    """Return nested data with every value of one type converted."""
    if isinstance(data, dict):
        return {name: _convert(value, kind, convert) for name, value in data.items()}
    if isinstance(data, list):
        return [_convert(item, kind, convert) for item in data]
    return convert(data) if isinstance(data, kind) else data


def _without_nulls(data: dict[str, Any]) -> dict[str, Any]:
    kept = {}
    for name, value in data.items():
        if isinstance(value, dict):
            kept[name] = _without_nulls(value)
        elif value is not None:
            kept[name] = value
    return kept


def _refuse_list_beside_keys(layers: list[Layer]) -> None:
    """Name the key that is a list in one layer and a section in another, which can't be merged."""
    sections: set[keys.Key] = set()
    for layer in layers:
        for key in layer.values:
            sections.update(key[:length] for length in range(len(key)))
    for layer in layers:
        for key, value in layer.values.items():
            if isinstance(value, list) and key in sections:
                raise UsageError(
                    f"{layer.source}: {keys.dotted(key)}: is a list here, and holds keys "
                    "elsewhere. Write both alike."
                ) from None
