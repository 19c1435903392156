"""Finds the services of this machine that the settings and the passed variables name."""

import re
import socket
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address

from arbor.config import Config
from arbor.lab.sandbox import trackers

# Through these a command could start another one outside the sandbox.
# `no_proxy` lists hosts without using them.
_NEVER_OPENED = {
    "DOCKER_HOST",
    "CONTAINER_HOST",
    "BUILDKIT_HOST",
    "DISPLAY",
    "NO_PROXY",
    "no_proxy",
}
_HOST = r"\[[\dA-Fa-f:]+\]|[\w.-]+"
_WITH_PORT = re.compile(rf"(?<![\w.-])({_HOST}):(\d{{1,5}})(?![\w.])")
_WITHOUT_PORT = re.compile(rf"(?<![\w+])([a-z]+)[\w+]*://(?:[^/@\s]*@)?({_HOST})(?![\w.:@-])")
_USUAL_PORTS = {
    "http": 80,
    "https": 443,
    "postgres": 5432,
    "postgresql": 5432,
    "mysql": 3306,
    "redis": 6379,
}
_DENIED_PORT = re.compile(r"localhost:(\d{1,5})")


def open_ports(config: Config, env: dict[str, str], commands: list[str]) -> list[int]:
    """Return the ports that commands may reach. `env` holds the variables that they get."""
    task = config.task
    if config.compute.kind == "ray":  # any other variable may name one of Ray's own ports
        env = {name: env[name] for name in [*task.vars, *task.env] if name in env}
    texts = [value for name, value in env.items() if name not in _NEVER_OPENED]
    texts += commands
    texts += [url for url in (config.llm.base_url, config.llm.executor_base_url) if url]
    ports = {port for text in texts for port in _local_ports(text)}
    for address in trackers.addresses(config, commands):
        ports -= set(_local_ports(address))
    for name in [*task.vars, *task.env]:
        if name.endswith("PORT") and env.get(name, "").isdecimal():
            ports.add(int(env[name]))
    return sorted((ports | set(config.sandbox.ports)) - set(denied_ports(config)))


def denied_ports(config: Config) -> list[int]:
    """Return the ports that `sandbox.deny` names."""
    matches = map(_DENIED_PORT.fullmatch, config.sandbox.deny)
    return [int(match[1]) for match in matches if match]


def _local_ports(text: str) -> Iterator[int]:
    for host, port in _WITH_PORT.findall(text):
        if _is_this_machine(host):
            yield int(port)
    for scheme, host in _WITHOUT_PORT.findall(text):
        if scheme in _USUAL_PORTS and _is_this_machine(host):
            yield _USUAL_PORTS[scheme]


def _is_this_machine(host: str) -> bool:
    """Return whether a host is this one, without a look-up, which would tell a name server."""
    hostname = socket.gethostname().lower()
    if host.lower() in ("localhost", hostname, hostname.partition(".")[0]):
        return True
    with suppress(ValueError, OSError):
        address = ip_address(host.strip("[]"))
        family = socket.AF_INET if address.version == 4 else socket.AF_INET6
        with socket.socket(family, socket.SOCK_DGRAM) as trial:
            trial.bind((str(address), 0))
        return True
    return False
