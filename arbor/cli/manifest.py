"""Says what a study takes to its host, and what stays, before anything is sent."""

from collections import Counter
from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

from rich.filesize import decimal

from arbor.config import Config
from arbor.config.schema.agents import PROGRAMS, program_of
from arbor.hosts import keys, ssh
from arbor.hosts.trip import Trip
from arbor.text import one_line
from arbor.views.data.wording import count

_MOST_NAMES = 8
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def describe_trip(trip: Trip) -> str:
    config = trip.settings.config
    cargo = trip.cargo
    secrets = [*trip.variables, *keys.secret_settings(config)]
    earlier = (
        "an earlier study" if len(trip.earlier) == 1 else f"{len(trip.earlier)} earlier studies"
    )
    rows = {
        "Arbor": "this very version, with its dependencies from the host's package index",
        "Code": f"commit {trip.head[:10]}, without its history",
        "Changes": f"those of study {trip.origin.study}" if trip.origin else "",
        "Settings": "those that hold here, from every file and the command line",
        "Study": "its journal, commits, transcripts and held-out scores" if trip.is_resume else "",
        "Memory": f"the journals and diffs of {earlier}" if trip.earlier else "",
        "Data": _data(cargo.sizes),
        "Held out": _listed(sorted(cargo.held_out)) or _no_held_out_files(config),
        "Keys": f"{', '.join(secrets)}, for the study's memory only" if secrets else "none",
    }
    place = f"~/{ssh.FOLDER} on {trip.host}"
    lines = [f"Study {trip.session.name} goes to {place}. The host gets what it lacks of these:"]
    lines += [f"  {label:<10}{text}" for label, text in rows.items() if text]
    return "\n".join([*lines, *_what_stays(trip)])


def _no_held_out_files(config: Config) -> str:
    return "whatever of the above the held-out commands read" if config.task.eval.test else ""


def _data(sizes: dict[str, int]) -> str:
    if not sizes:
        return "none"
    by_top: Counter[str] = Counter()
    for name, size in sizes.items():
        top, slash, _ = name.partition("/")
        by_top[top + slash] += size
    largest = _listed(f"{top} ({decimal(size)})" for top, size in by_top.most_common())
    return f"{count(len(sizes), 'file')}, {decimal(by_top.total())}: {largest}"


def _listed(names: Iterable[str]) -> str:
    names = [one_line(name) for name in names]
    shown = ", ".join(names[:_MOST_NAMES])
    if len(names) > _MOST_NAMES:
        return f"{shown}, and {len(names) - _MOST_NAMES:,} more"
    return shown


def programs_of(config: Config) -> list[str]:
    """Return the coding agents that the study runs with a login of the user's."""
    llm = config.llm
    names = [llm.model, llm.coordinator_model, llm.executor_model, config.executor.kind]
    return [name for name in PROGRAMS if name in map(program_of, names)]


def has_local_model(config: Config) -> bool:
    urls = [config.llm.base_url, config.llm.coordinator_base_url, config.llm.executor_base_url]
    return any(url and urlsplit(url).hostname in _LOOPBACK for url in urls)


def _what_stays(trip: Trip) -> Iterator[str]:
    config = trip.settings.config
    cargo = trip.cargo
    if cargo.logins:
        yield f"Not sent, since they hold keys: {_listed(cargo.logins)}"
    if cargo.elsewhere:
        yield (
            "Not sent, since they lie outside the repository, so the host needs its own: "
            f"{_listed(cargo.elsewhere)}"
        )
    if cargo.environments and not config.task.setup:
        yield (
            f"{cargo.environments[0]} is not sent, and no task.setup installs its packages. "
            "So the evaluation gets those of the host's own Python."
        )
    for program in programs_of(config):
        yield f"No login is sent, so {program} must be installed on the host, and logged in."
    if has_local_model(config):
        yield "The model's address is localhost, which there means the host itself."
