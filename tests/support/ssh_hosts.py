"""Real SSH hosts: each is an sshd with its own network, processes and user, and no Arbor.

A host sees neither the test's files nor Arbor's source. It installs with the real uv, from an index
whose wheels have the real metadata, and borrow their code from this environment.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from importlib import metadata
from pathlib import Path

import psutil
import pytest

from arbor import bundled
from tests.support.projects import BIN, wait_until

PROGRAMS = ("sshd", "ssh", "ssh-keygen", "ip", "unshare", "nsenter")
needs_sshd = pytest.mark.skipif(
    os.geteuid() != 0 or not all(map(shutil.which, PROGRAMS)) or not (BIN / "uv").exists(),
    reason=f"needs root, uv and {', '.join(PROGRAMS)}",
)

DISK = Path("/srv")  # where a host sees its own files
_WHEEL = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def make_index(folder):
    """Fill a folder with a wheel for each installed package but Arbor."""
    libraries = sysconfig.get_path("purelib")
    for package in metadata.distributions(path=[libraries]):
        name = package.name.replace("-", "_").replace(".", "_").lower()
        if name == "arbor_dvc":
            continue
        stem = f"{name}-{package.version}"
        with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
            for file in ("METADATA", "entry_points.txt"):
                wheel.writestr(f"{stem}.dist-info/{file}", package.read_text(file) or "")
            wheel.writestr(f"{stem}.dist-info/WHEEL", _WHEEL)
            wheel.writestr(f"{stem}.dist-info/RECORD", "")
            if name == "pydantic":
                wheel.writestr("borrowed.pth", f"{libraries}\n")
    return folder


class Hosts:
    """The hosts of one test. With `programs` first on PATH, `ssh NAME` reaches one of them."""

    def __init__(self, folder, index, hidden):
        self.folder = folder
        self.index = index
        self.hidden = [hidden, bundled.PACKAGE]
        self.programs = folder / "bin"
        self.programs.mkdir()
        self._hosts = []
        for name in ("client", "server"):
            keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name]
            subprocess.run(keygen, check=True)
        (folder / "known_hosts").write_text(f"* {(folder / 'server.pub').read_text()}")
        (folder / "config").write_text(
            f"HostName 127.0.0.1\nIdentityFile {folder}/client\nIdentitiesOnly yes\n"
            f"IdentityAgent none\nUserKnownHostsFile {folder}/known_hosts\n"
        )
        # ssh takes the first value of an option, so a cut is noticed sooner than Arbor asks.
        wrapper = self.programs / "ssh"
        wrapper.write_text(
            '#!/bin/sh\nfor word; do [ "$last" = -- ] && host=$word; last=$word; done\n'
            f'exec nsenter --net="/proc/$(cat {folder}/"$host"/pid)/ns/net" {shutil.which("ssh")} '
            f'-F {folder}/config -l "$host" -oServerAliveInterval=2 -oServerAliveCountMax=4 "$@"\n'
        )
        wrapper.chmod(0o755)

    def add(self, name):
        host = Host(name, self)
        self._hosts.append(host)
        host.boot()
        return host

    def close(self):
        for host in self._hosts:
            host.power_off()


class Host:
    """A host, whose one user has its name."""

    def __init__(self, name, hosts):
        self.name = name
        self._hosts = hosts
        self._folder = hosts.folder / name
        self.disk = self._folder / "disk"
        self.home = self.disk / name
        self._provide()

    def _provide(self):
        hosts = self._hosts
        programs = self.home / ".local/bin"
        for folder in (programs, self.home / ".config/uv", self.disk / "tmp", self.disk / "etc"):
            folder.mkdir(parents=True)
        python = Path(sys.executable).resolve()
        for name in ("python3", f"python3.{sys.version_info.minor}"):
            (programs / name).symlink_to(python)
        (programs / "uv").symlink_to(BIN / "uv")
        shutil.copytree(hosts.index, self.disk / "index", copy_function=os.link)
        (self.home / ".config/uv/uv.toml").write_text(
            f'no-index = true\noffline = true\nfind-links = ["{DISK}/index"]\n'
        )
        (self.home / ".profile").write_text('PATH="$HOME/.local/bin:$PATH"\n')
        (self.home / ".bashrc").write_text("echo 'Welcome to your rented box'\n")

        etc = self.disk / "etc"
        shutil.copy(hosts.folder / "server", etc / "host_key")
        shutil.copy(hosts.folder / "client.pub", etc / "authorized_keys")
        (etc / "passwd").write_text(
            f"{self.name}:*:0:0::{DISK}/{self.name}:/bin/bash\n"
            "sshd:*:101:65534::/run/sshd:/usr/sbin/nologin\n"
        )
        (etc / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1\nHostKey {DISK}/etc/host_key\nPidFile {DISK}/etc/pid\n"
            f"AuthorizedKeysFile {DISK}/etc/authorized_keys\nStrictModes no\nUsePAM no\n"
            f"PasswordAuthentication no\nSetEnv TMPDIR={DISK}/tmp DVC_NO_ANALYTICS=1\n"
        )

    def boot(self):
        steps = [
            "ip link set lo up",
            f"mount --bind {self.disk} {DISK}",
            f"mount --bind {DISK}/etc/passwd /etc/passwd",
            "mount -t tmpfs none /run && mkdir /run/sshd",
            *(f"mount -t tmpfs none {folder}" for folder in self._hosts.hidden),
            f"exec {shutil.which('sshd')} -D -e -f {DISK}/etc/sshd_config",
        ]
        namespaces = ["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        (self.disk / "etc/pid").unlink(missing_ok=True)
        with (self._folder / "sshd.log").open("a") as log:
            command = ["unshare", *namespaces, "sh", "-c", " && ".join(steps)]
            self._process = subprocess.Popen(command, cwd="/", stdout=log, stderr=log)
        (self._folder / "pid").write_text(str(self._process.pid))
        wait_until((self.disk / "etc/pid").exists, 60)

    def power_off(self):
        """End all its processes at once."""
        processes = self.processes()
        self._process.kill()
        self._process.wait()
        wait_until(lambda: not any(map(_is_alive, processes)))

    def wipe(self):
        """End it, and put a blank host in its place."""
        self.power_off()
        shutil.rmtree(self.disk)
        self._provide()
        self.boot()

    def cut(self):
        """Take its network away. Its connections fall silent, and are not closed."""
        self._set_network("down")

    def reconnect(self):
        self._set_network("up")

    def _set_network(self, state):
        subprocess.run(
            ["nsenter", f"--net={self.network}", "ip", "link", "set", "lo", state], check=True
        )

    @property
    def network(self):
        return f"/proc/{self._process.pid}/ns/net"

    def processes(self):
        return psutil.Process(self._process.pid).children(recursive=True)

    @property
    def repo(self):
        """Return the project's repository there, as the test sees it."""
        (folder,) = self.home.glob("arbor-host/projects/*")
        return folder

    def journal(self, name="x"):
        paths = list(self.home.glob(f"arbor-host/projects/*/.arbor/sessions/{name}/events.jsonl"))
        return paths[0].read_bytes() if paths else b""


def _is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
