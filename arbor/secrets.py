"""Finds the user's secrets, and keeps them out of whatever Arbor stores."""

import base64
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote, unquote

from dotenv import dotenv_values

from arbor.config import Config
from arbor.text import REDACTED

_SECRET_NAME = re.compile(
    r"(^|_)(API_?KEY|KEYS?|TOKEN|SECRETS?|AUTH|CREDENTIALS?|PASS|PAT)(_|$)|PASSWORD|PASSWD", re.I
)
_URL_PASSWORD = re.compile(r"""://[^\s/:@"]*:([^\s/"]+)@""")
_SECRET_IN_ADDRESS = re.compile(
    # A token in place of a URL's user.
    r"://([\w-]{20,})@"
    # A password in a query or a connection string.
    r"""|[?&;](?:\w*password|pwd|\w*token|api_?key|\w*secret)=([^\s&;"'$]+)""",
    re.I,
)
# A long run of mixed letters and digits, which tells a token from a setting.
_LOOKS_RANDOM = re.compile(r"(?<![^\W_])(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{16}", re.I)
# Values that are settings, as in SORT_KEY=accuracy. Redacting them would damage ordinary text.
_PLAIN_SETTING = re.compile(
    r".{,7}"  # anything short
    r"|[a-z_]{,19}"  # words
    r"|[a-z]+_[a-z_]{,16}\d\d?"  # words with a version
    r"|[\d.]+"  # a number
    r"|[/~].*"  # a path
    r"|https?://[\w.:-]+(/v\d+)?/?",  # a server's address
    re.S,
)
# What escaping or wrapping can put between a secret's letters and digits.
_SEPARATOR = (
    r"(?:\x1b\[[\d;]*[mK]"  # a terminal's escape sequence
    r"|%(?:25)?[\dA-Fa-f]{2}"  # URL encoding, once or twice
    r"|\\+(?:u[\dA-Fa-f]{4}|x[\dA-Fa-f]{2}|[nrt])"  # a backslash escape
    r"|&#?\w{2,6};"  # an HTML entity
    r"|[^A-Za-z\d])"  # any other character
)
_MAX_SEPARATORS = 12  # in a row
_MIN_PATTERN_LENGTH = 8
_MAX_PATTERN_LENGTH = 200
# Text gets cut short, so this many letters and digits of a long secret are redacted by themselves.
_FRAGMENT_LENGTH = 16
_BASE64_GROUP_BYTES = 3
_DOTENV_TEMPLATES = (".example", ".sample", ".template")
_INHERITED_VARIABLE = "ARBOR_REDACT"


def looks_secret(name: str) -> bool:
    """Return whether a variable's name says that it holds a secret."""
    return bool(_SECRET_NAME.search(name))


class Secrets:
    """A set of secrets. Calling it on a text redacts them, however they are encoded or split."""

    def __init__(self, values: Iterable[str], url_passwords: Iterable[str] = ()) -> None:
        passwords = set(url_passwords)
        candidates = {*values, *passwords, *map(unquote, passwords)}
        self.values = [value for value in candidates if not _PLAIN_SETTING.fullmatch(value)]
        # The longest goes first, since one secret may hold another.
        self.values.sort(key=len, reverse=True)

        whole_patterns = []
        for value in self.values:
            for encoded in _encodings(value):
                whole_patterns += _whole_patterns(encoded)
        self._whole = _compile_unique(whole_patterns)

        partial_patterns = [_with_separators(fragment) for fragment in _fragments(self.values)]
        # In its place in a URL, a password is redacted even if it looks like a setting.
        partial_patterns += [f"(?<=:){re.escape(password)}(?=@)" for password in passwords]
        self._partial = _compile_unique(partial_patterns)

    @classmethod
    def of(cls, config: Config, repo: Path | None = None) -> "Secrets":
        """Collect the secrets of the environment, the config, `.env` files and git's remotes."""
        dotenv_variables = _dotenv_variables(repo, config.task.folder) if repo else []
        variables = [*os.environ.items(), *config.task.vars.items(), *dotenv_variables]

        values = list(config.notify)
        if config.llm.api_key:
            values.append(config.llm.api_key.get_secret_value())
        for name, value in variables:
            is_passed_token = name in config.task.env and _LOOKS_RANDOM.search(value)
            if looks_secret(name) or name in config.executor.env or is_passed_token:
                values.append(value)
        values += [value for _, value in dotenv_variables if _LOOKS_RANDOM.search(value)]

        texts = [value for _, value in variables]
        texts.append(json.dumps(config.without_secrets(), ensure_ascii=False))
        if repo:
            texts += [file.read_text(errors="replace") for file in repo.glob(".git/config")]
        passwords = []
        for text in texts:
            values += _secrets_in_addresses(text)
            passwords += _url_passwords(text)
        return cls(values, passwords)

    @classmethod
    def inherited(cls) -> "Secrets":
        """Return the secrets that the parent process passed on with `environment`."""
        return cls(json.loads(os.environ[_INHERITED_VARIABLE]))

    def __call__(self, text: str) -> str:
        for pattern in (*self._whole, *self._partial):
            text = pattern.sub(REDACTED, text)
        return text

    def found_in(self, content: bytes) -> set[int]:
        """Return a number for each form of a whole secret that a file holds."""
        text = content.decode(errors="replace")
        return {number for number, pattern in enumerate(self._whole) if pattern.search(text)}

    def environment(self, env: dict[str, str]) -> dict[str, str]:
        """Return the variable that tells a process which secrets to redact.

        It names only those that the process's environment, `env`, holds anyway.
        """
        present = []
        for secret in self.values:
            if any(secret in value for value in env.values()):
                present.append(secret)
        return {_INHERITED_VARIABLE: json.dumps(present)}


def _dotenv_variables(repo: Path, task_folder: str) -> list[tuple[str, str]]:
    """Return the variables of the `.env` files in, just below and above the repository."""
    files: list[Path] = []
    for folder in {repo, repo / task_folder}:
        files += folder.glob(".env*")
        files += folder.glob("*/.env*")
    files += [folder / ".env" for folder in repo.parents]

    variables = []
    for file in files:
        variables += _read_dotenv(file)
    return variables


def _read_dotenv(file: Path) -> list[tuple[str, str]]:
    if not file.is_file() or not os.access(file, os.R_OK) or file.name.endswith(_DOTENV_TEMPLATES):
        return []
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        variables = dotenv_values(stream=stream)
    return [(name, value) for name, value in variables.items() if value]


def _secrets_in_addresses(text: str) -> list[str]:
    secrets = [token or password for token, password in _SECRET_IN_ADDRESS.findall(text)]
    return [secret for secret in secrets if secret != REDACTED]


def _url_passwords(text: str) -> list[str]:
    passwords = []
    for password in _URL_PASSWORD.findall(text):
        is_placeholder = password == REDACTED or password.startswith(("$", "{"))
        if not is_placeholder:
            passwords.append(password)
    return passwords


def _encodings(secret: str) -> list[str]:
    """Return the secret as it is, in hex, and in base64."""
    data = secret.encode(errors="replace")
    encodings = [secret, data.hex()]
    # Inside a longer text, it can start at any offset in a group of base64. Only whole groups are
    # encoded, since the neighbouring bytes change the others.
    for offset in range(_BASE64_GROUP_BYTES):
        end = len(data) - (len(data) - offset) % _BASE64_GROUP_BYTES
        encodings.append(base64.b64encode(data[offset:end]).decode())
    return encodings


def _whole_patterns(secret: str) -> list[str]:
    """Return patterns for a secret: literal, escaped for JSON or a URL, and split up in any way."""
    patterns = []
    if len(secret) >= _MIN_PATTERN_LENGTH:
        in_json = json.dumps(secret)[1:-1]
        in_url = quote(secret, safe="", errors="replace")
        patterns += [re.escape(secret), re.escape(in_json), re.escape(in_url)]
    characters = _alphanumerics(secret)
    if len(characters) >= _MIN_PATTERN_LENGTH:
        patterns.append(_with_separators(characters[:_MAX_PATTERN_LENGTH]))
    return patterns


def _fragments(secrets: list[str]) -> list[str]:
    """Return fragments of the secrets' letters and digits, each overlapping the next by half."""
    fragments = []
    for secret in secrets:
        characters = _alphanumerics(secret)
        last_start = len(characters) - _FRAGMENT_LENGTH
        for start in range(0, last_start + 1, _FRAGMENT_LENGTH // 2):
            fragments.append(characters[start : start + _FRAGMENT_LENGTH])
    # Redacting a fragment destroys those that overlap it, so every second one goes first.
    return fragments[::2] + fragments[1::2]


def _alphanumerics(text: str) -> str:
    return re.sub(r"[^A-Za-z\d]", "", text)


def _with_separators(characters: str) -> str:
    """Return a pattern for these characters in order, with separators allowed between them."""
    # The possessive `+` keeps the search from backtracking.
    separators = f"{_SEPARATOR}{{,{_MAX_SEPARATORS}}}+"
    return separators.join(characters)


def _compile_unique(patterns: list[str]) -> list[re.Pattern[str]]:
    return [re.compile(pattern) for pattern in dict.fromkeys(patterns)]
