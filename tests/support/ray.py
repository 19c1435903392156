"""A real Ray cluster whose machines are namespaces, with no route out and no folder in common.

Each has its own network, processes, /tmp, /dev/shm and disk, which it sees at /mnt. They share only
the programs. The head takes no jobs, and is where a study's own process runs.
"""

import os
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

import arbor
from tests.support.projects import BIN, wait_until

PROGRAMS = ("ip", "nsenter", "unshare", "bwrap")
IS_POSSIBLE = os.geteuid() == 0 and all(map(shutil.which, PROGRAMS))
NEEDS = f"needs root and {', '.join(PROGRAMS)}"
HEAD = "10.77.0.1"
ADDRESS = f"{HEAD}:6379"
CLIENT_ADDRESS = f"ray://{HEAD}:10001"
DISK = Path("/mnt")
TOKEN = "5f0c7a1e9b3d4c68a2e7f1b09d8c6a43"

_VARIABLES = {
    "HOME": f"{DISK}/home",
    "RAY_USAGE_STATS_ENABLED": "0",
    # A small machine plays them all, so they need more patience than real ones.
    "RAY_worker_niceness": "0",
    "RAY_raylet_start_wait_time_s": "25",
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_worker_register_timeout_seconds": "300",
    "RAY_health_check_failure_threshold": "3",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_metrics_collection": "0",
}
_TRIES_TO_START = 6


class Machine:
    """A set of namespaces. All in them ends with their first process."""

    def __init__(self, folder, name, address):
        self.name = name
        self.address = address
        self.disk = folder / name
        self.variables = dict(_VARIABLES)
        (self.disk / "home/.ray").mkdir(0o700, parents=True, exist_ok=True)
        (self.disk / "home/.ray/auth_token").touch(0o600)
        (self.disk / "home/.ray/auth_token").write_text(TOKEN)
        (self.disk / "up").unlink(missing_ok=True)

        programs = [Path(sys.prefix), Path(sys.base_prefix), Path(arbor.__file__)]
        has_programs_in_tmp = any(path.resolve().is_relative_to("/tmp") for path in programs)
        covered = [folder, "/dev/shm", *([] if has_programs_in_tmp else ["/tmp"])]
        steps = [f"mount --bind {shlex.quote(str(self.disk))} {DISK}"]
        steps += [f"mount -t tmpfs none {shlex.quote(str(path))}" for path in covered]
        steps += [f"hostname {name}", "ip link set lo up", f"touch {DISK}/up"]
        kinds = ["--net", "--mount", "--uts", "--pid", "--mount-proc", "--fork", "--kill-child"]
        # As the first process, the shell collects the orphans.
        script = " && ".join([*steps, "while :; do sleep 3600; done"])
        with (self.disk / "namespaces.log").open("w") as log:
            self._outer = subprocess.Popen(["unshare", *kinds, "sh", "-c", script], stderr=log)
        wait_until((self.disk / "up").exists, 30)
        self.pid = psutil.Process(self._outer.pid).children()[0].pid

    def start(self, *command, cwd=DISK, **options):
        """Start a command on this machine."""
        inside = ["nsenter", f"--target={self.pid}", "--net", "--mount", "--uts", "--pid"]
        in_folder = ["sh", "-c", 'cd "$0" && exec "$@"', cwd]
        env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"} | self.variables
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        env.pop("TMPDIR", None)
        env["DVC_SITE_CACHE_DIR"] = f"{DISK}/dvc"
        return subprocess.Popen([*inside, *map(str, [*in_folder, *command])], env=env, **options)

    def run(self, *command, **options):
        """Run a command on this machine, and return what it printed."""
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        process = self.start(*command, **streams, **options)
        printed, _ = process.communicate()
        assert process.returncode == 0, printed
        return printed

    def start_ray(self, *options):
        """Start Ray. It gives its own agents 15 seconds, which a busy machine may miss."""
        own = [f"--node-ip-address={self.address}", "--object-store-memory=100000000"]
        command = ["ray", "start", "--disable-usage-stats", *own, *options]
        for _ in range(_TRIES_TO_START):
            with (self.disk / "ray.log").open("w") as log:
                if self.start(*command, stdout=log, stderr=log).wait() == 0:
                    return
            for left_over in self.processes():
                with suppress(psutil.Error):
                    left_over.kill()
        raise AssertionError((self.disk / "ray.log").read_text())

    def bytes_received(self):
        """Return how much has reached it through the network."""
        for line in Path(f"/proc/{self.pid}/net/dev").read_text().splitlines():
            name, _, counts = line.partition(":")
            if name.strip() == "wire":
                return int(counts.split()[0])
        raise AssertionError("it has no network")

    def processes(self, *words):
        """Return its processes whose command lines hold these words in a row."""
        found = []
        for process in psutil.Process(self.pid).children(recursive=True):
            with suppress(psutil.Error):
                line = process.cmdline()
                if any(tuple(line[at : at + len(words)]) == words for at in range(len(line))):
                    found.append(process)
        return found

    @property
    def is_up(self):
        return self._outer.poll() is None

    def kill(self):
        """End it as a cut of its power would."""
        if self.is_up:
            psutil.Process(self.pid).kill()
            self._outer.wait()


class Cluster:
    def __init__(self, folder):
        self._folder = folder
        self.machines = []
        self.workers = []

    def start_head(self):
        head = self.head = Machine(self._folder, "head", HEAD)
        self.machines.append(head)
        steps = ["link add hub type bridge", f"addr add {HEAD}/24 dev hub", "link set hub up"]
        head.run("sh", "-c", " && ".join(f"ip {step}" for step in steps))
        options = ["--head", "--num-cpus=0", "--include-dashboard=false", f"--temp-dir={DISK}/ray"]
        head.start_ray(*options)

    def add_machine(self, name):
        """Return a new machine of the network, on which Ray doesn't run."""
        number = len(self.machines) + 1
        machine = Machine(self._folder, name, f"10.77.0.{number}")
        self.machines.append(machine)
        pair = ["type", "veth", "peer", "name", "wire", "netns", str(machine.pid)]
        in_head = ["nsenter", f"--target={self.head.pid}", "--net", "ip", "link"]
        subprocess.run([*in_head, "add", f"to{number}", *pair], check=True)
        subprocess.run([*in_head, "set", f"to{number}", "master", "hub", "up"], check=True)
        machine.run("sh", "-c", f"ip addr add {machine.address}/24 dev wire && ip link set wire up")
        return machine

    def join(self, machines, *options):
        """Make workers of these machines. Each has a resource of its own name."""
        for machine in machines:
            own = f'--resources={{"{machine.name}": 100}}'
            machine.start_ray(f"--address={ADDRESS}", own, *options)
        self.workers += machines


@contextmanager
def cluster(folder, *options):
    """Run a head and two workers, which `ray start` gets these options."""
    running = Cluster(folder)
    try:
        running.start_head()
        running.join([running.add_machine(name) for name in ("one", "two")], *options)
        yield running
    finally:
        for machine in running.machines:
            machine.kill()
