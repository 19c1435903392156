"""What counts as a secret, and how it is kept out of whatever Arbor stores."""

import os
import re
from collections.abc import Callable

from arbor.config import Config

_SECRET_NAME = re.compile(r"(^|_)(API_?KEY|KEYS?|TOKEN|SECRETS?|AUTH|CREDENTIALS?|PASS|PAT)(_|$)|PASSWORD|PASSWD", re.I)
_SHORTEST = 8  # a shorter value, such as a local server's "none", would match ordinary text


def looks_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def secret_values(config: Config) -> list[str]:
    values = {value for name, value in os.environ.items() if looks_secret(name) and not value.startswith("/")}
    if config.llm.api_key:
        values.add(config.llm.api_key.get_secret_value())
    # A plain word or number is a setting, as in SORT_KEY=accuracy, and blanking it would damage text.
    keys = [value for value in values if len(value) >= _SHORTEST and not re.fullmatch(r"[a-z_]{,19}|[\d.]+", value)]
    return sorted(keys, key=len, reverse=True)


def redactor(config: Config) -> Callable[[str], str]:
    return blanking(secret_values(config))


def blanking(values: list[str]) -> Callable[[str], str]:
    def redact(text: str) -> str:
        for value in values:
            text = text.replace(value, "[redacted]")
        return text

    return redact
