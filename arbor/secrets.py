"""What counts as a secret, and how it is kept out of whatever Arbor stores."""

import base64
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from dotenv import dotenv_values

from arbor.config import Config
from arbor.text import REDACTED

_SECRET_NAME = re.compile(
    r"(^|_)(API_?KEY|KEYS?|TOKEN|SECRETS?|AUTH|CREDENTIALS?|PASS|PAT)(_|$)|PASSWORD|PASSWD", re.I
)
_URL_PASSWORD = re.compile(r"""://[^\s/:@"]*:([^\s/"]+)@""")
# A token in place of a URL's user, or a password in a query or a connection string.
_IN_ADDRESS = re.compile(
    r"""://([\w-]{20,})@|[?&;](?:\w*password|pwd|\w*token|api_?key|\w*secret)=([^\s&;"'$]+)""", re.I
)
_RANDOM = re.compile(
    r"(?<![^\W_])(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{16}", re.I
)  # tells a token from a setting
# A plain word, number or path is a setting, as in SORT_KEY=accuracy, and blanking it would damage text.
_SETTING = re.compile(
    r".{,7}|[a-z_]{,19}|[a-z]+_[a-z_]{,16}\d\d?|[\d.]+|[/~].*|https?://[\w.:-]+(/v\d+)?/?", re.S
)
# What escaping or wrapping can put between a secret's letters and digits.
_BETWEEN = (
    r"(?:\x1b\[[\d;]*[mK]|%(?:25)?[\dA-Fa-f]{2}|"
    r"\\+(?:u[\dA-Fa-f]{4}|x[\dA-Fa-f]{2}|[nrt])|&#?\w{2,6};|[^A-Za-z\d])"
)
_PIECE = 16  # letters and digits of a long secret that are blanked by themselves, since text gets cut short


def looks_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


class Secrets:
    """Calling it blanks them in a text."""

    def __init__(self, values: Iterable[str], url_passwords: Iterable[str] = ()) -> None:
        passwords = set(url_passwords)
        candidates = {*values, *passwords, *map(unquote, passwords)}
        self.values = sorted(
            (value for value in candidates if not _SETTING.fullmatch(value)), key=len, reverse=True
        )
        forms = [form for value in self.values for form in _forms(value)]
        self._whole = [
            re.compile(pattern)
            for pattern in dict.fromkeys(p for form in forms for p in _patterns(form))
        ]
        letters = [_letters(value) for value in self.values]
        pieces = [
            text[start : start + _PIECE]
            for text in letters
            for start in range(0, len(text) - _PIECE + 1, 8)
        ]
        self._parts = [
            re.compile(_spaced(piece)) for piece in dict.fromkeys(pieces[::2] + pieces[1::2])
        ]
        self._parts += [re.compile(f"(?<=:){re.escape(password)}(?=@)") for password in passwords]

    @classmethod
    def of(cls, config: Config, repo: Path | None = None) -> "Secrets":
        near = (
            [path for start in {repo, repo / config.task.folder} for path in _dotenvs(start)]
            if repo
            else []
        )
        files = [*near, *(folder / ".env" for folder in repo.parents)] if repo else []
        in_files = [pair for file in files for pair in _read_dotenv(file)]
        variables = [*os.environ.items(), *config.task.vars.items(), *in_files]
        values = [
            value for name, value in variables if looks_secret(name) or name in config.executor.env
        ]
        values += [
            value for name, value in variables if name in config.task.env and _RANDOM.search(value)
        ]
        values += [value for _, value in in_files if _RANDOM.search(value)]
        values += [config.llm.api_key.get_secret_value()] if config.llm.api_key else []
        values += config.notify
        texts = [
            *(value for _, value in variables),
            json.dumps(config.without_secrets(), ensure_ascii=False),
        ]
        texts += (
            [file.read_text(errors="replace") for file in repo.glob(".git/config")] if repo else []
        )  # its remotes
        values += [
            "".join(found)
            for text in texts
            for found in _IN_ADDRESS.findall(text)
            if REDACTED not in found
        ]
        passwords = {found for text in texts for found in _URL_PASSWORD.findall(text)}
        return cls(
            values,
            (
                found
                for found in passwords
                if found != REDACTED and not found.startswith(("$", "{"))
            ),
        )

    def __call__(self, text: str) -> str:
        for pattern in (*self._whole, *self._parts):
            text = pattern.sub(REDACTED, text)
        return text

    def found_in(self, content: bytes) -> set[int]:
        """Which whole secrets a file holds, by a number for each."""
        text = content.decode(errors="replace")
        return {number for number, pattern in enumerate(self._whole) if pattern.search(text)}

    def environment(self, env: dict[str, str]) -> dict[str, str]:
        """Tells another process of the secrets that this environment holds anyway."""
        held = [value for value in self.values if any(value in text for text in env.values())]
        return {"ARBOR_REDACT": json.dumps(held)}

    @classmethod
    def inherited(cls) -> "Secrets":
        return cls(json.loads(os.environ["ARBOR_REDACT"]))


def _dotenvs(folder: Path) -> list[Path]:
    return [*folder.glob(".env*"), *folder.glob("*/.env*")]


def _read_dotenv(file: Path) -> Iterator[tuple[str, Any]]:
    if (
        file.is_file()
        and os.access(file, os.R_OK)
        and not file.name.endswith((".example", ".sample", ".template"))
    ):
        with file.open(encoding="utf-8-sig", errors="replace") as stream:
            yield from (
                (name, value) for name, value in dotenv_values(stream=stream).items() if value
            )


def _forms(value: str) -> Iterator[str]:
    """As it is, in hex, and in base64 at each of the three offsets, without the letters that its neighbours change."""
    data = value.encode(errors="replace")
    yield from (value, data.hex())
    for offset in range(3):
        yield base64.b64encode(data[offset : len(data) - (len(data) - offset) % 3]).decode()


def _letters(text: str) -> str:
    return re.sub(r"[^A-Za-z\d]", "", text)


def _spaced(letters: str) -> str:
    return f"{_BETWEEN}{{,12}}+".join(letters)


def _patterns(form: str) -> Iterator[str]:
    if len(form) >= 8:
        yield from map(
            re.escape, (form, json.dumps(form)[1:-1], quote(form, safe="", errors="replace"))
        )
    if len(letters := _letters(form)) >= 8:
        yield _spaced(letters[:200])
