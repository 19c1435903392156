"""All that the study's process on the host is told. It holds the keys, so it is never stored."""

import json
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter

from arbor.config import Config, Settings

_SETTINGS = TypeAdapter(Settings)


@dataclass(frozen=True)
class Order:
    settings: Settings  # as composed at home, with the host's paths
    run: str
    is_resume: bool
    variables: dict[str, str]
    environments: list[str]  # the project's virtual environments at home, the active one first

    def to_bytes(self) -> bytes:
        settings = _SETTINGS.dump_python(self.settings, mode="json")
        settings["config"] = _with_secrets(self.settings.config)
        return json.dumps(vars(self) | {"settings": settings}).encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Order":
        order = cls(**json.loads(content))
        return replace(order, settings=_SETTINGS.validate_python(order.settings))


def _with_secrets(config: Config) -> dict[str, Any]:
    data = config.model_dump(mode="json")
    if config.llm.api_key:
        data["llm"]["api_key"] = config.llm.api_key.get_secret_value()
    return data
