"""Reads `places.toml`, which says where tools keep their things."""

import tomllib
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Places:
    """The lists of `places.toml`, which explains each."""

    toolchain_variables: list[str]
    program_variables: list[str]
    toolchains_in_home: list[str]
    installation_marks: list[str]
    settings_variables: list[str]
    settings_in_home: list[str]
    cache_variables: list[str]
    build_variables: list[str]
    caches_in_cache_root: list[str]
    caches_in_home: list[str]
    manifests: list[str]
    system_sockets: list[str]
    secrets_in_home: list[str]
    secrets_in_caches: list[str]
    secrets_in_run: list[str]


_FILE = Path(__file__).with_name("places.toml")
PLACES = Places(**tomllib.loads(_FILE.read_text(encoding="utf-8")))
