"""What `arbor doctor --on HOST` checks there. It sends Arbor, and no code, data or key."""

from functools import cached_property

from rich.filesize import decimal

from arbor.agents.llm.programs.client import EPISODES
from arbor.cli.ask import say
from arbor.cli.manifest import programs_of
from arbor.config import Config
from arbor.errors import UsageError
from arbor.hosts import keys, ssh
from arbor.hosts.connection import connect
from arbor.hosts.installing import check_answers, ensure_installed
from arbor.hosts.machine import Facts
from arbor.hosts.release import Release
from arbor.views.data.wording import count


class HostChecks:
    """Each check returns what it found, or raises an `ArborError`."""

    def __init__(self, host: str, config: Config) -> None:
        self._host = host
        self._config = config
        self._release = Release.of_this_arbor()
        self.programs = [EPISODES[name].command for name in programs_of(config)]

    @cached_property
    def facts(self) -> Facts:
        with connect(self._host, self._release.digest) as machine:
            return machine.examine(self._config.sandbox, self.programs)

    def check_connection(self) -> str:
        return f"{self._host} answers: {check_answers(self._host)}"

    def check_arbor(self) -> str:
        ensure_installed(self._host, self._release, say)
        free = decimal(self.facts.free_bytes)
        return f"this version is in ~/{ssh.FOLDER} there, whose disk has {free} free"

    def check_gpus(self) -> str:
        return f"{self._host} shows {count(self.facts.gpus, 'GPU')}"

    def check_programs(self) -> str:
        missing = [name for name in self.programs if name not in self.facts.programs]
        if missing:
            raise UsageError(f"{self._host} has no `{missing[0]}`. Install it there, and log in.")
        return f"{self._host} has {' and '.join(self.programs)}, whose login was not tried"

    def check_keys(self) -> str:
        names = [*keys.needed_variables(self._config), *keys.secret_settings(self._config)]
        return f"a study would send {', '.join(names) or 'none'}"
