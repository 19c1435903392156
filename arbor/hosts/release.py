"""Packs the very Arbor that runs here, with the versions of the packages that it runs with."""

import base64
import hashlib
import io
import os
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from arbor import bundled
from arbor.lab.repo.paths import Patterns
from arbor.lab.repo.policy import SECRETS, TOOL_CACHES

_NAME = "arbor-dvc"
_WHEEL = "Wheel-Version: 1.0\nGenerator: arbor\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
_LEFT_OUT = Patterns([*TOOL_CACHES, *SECRETS, "*.pyc", "_bundled/", "arbor-work/", ".arbor/"])
_EXECUTABLE = 0o100755
_PLAIN = 0o100644


@dataclass(frozen=True)
class Release:
    """Arbor as it is installed here. It is on no package index."""

    wheel_name: str
    wheel: bytes
    extras: list[str]
    pins: str  # a file of constraints

    @classmethod
    def of_this_arbor(cls) -> "Release":
        distribution = metadata.distribution(_NAME)
        stem = f"{_NAME.replace('-', '_')}-{distribution.version}"
        extras = _installed_extras(distribution)
        pins = "".join(f"{pin}\n" for pin in _pins(extras))
        return cls(f"{stem}-py3-none-any.whl", _wheel(distribution, stem), extras, pins)

    @property
    def digest(self) -> str:
        parts = self.wheel + repr((self.extras, self.pins)).encode()
        return hashlib.sha256(parts).hexdigest()[:16]


def _wheel(distribution: metadata.Distribution, stem: str) -> bytes:
    """Return a wheel whose bytes depend on the files' content alone."""
    folders = {"arbor": bundled.PACKAGE}
    for folder in (bundled.CONF, bundled.STAGES, bundled.EXAMPLES):
        folders[f"arbor/_bundled/{folder.name}"] = folder
    files = {}
    for prefix, folder in folders.items():
        for name in _files_in(folder):
            mode = _EXECUTABLE if os.access(folder / name, os.X_OK) else _PLAIN
            files[f"{prefix}/{name}"] = ((folder / name).read_bytes(), mode)

    info = f"{stem}.dist-info"
    for name in ("METADATA", "entry_points.txt"):
        files[f"{info}/{name}"] = ((distribution.read_text(name) or "").encode(), _PLAIN)
    files[f"{info}/WHEEL"] = (_WHEEL.encode(), _PLAIN)
    record = [_record_line(name, content) for name, (content, _) in sorted(files.items())]
    files[f"{info}/RECORD"] = ("".join([*record, f"{info}/RECORD,,\n"]).encode(), _PLAIN)

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, (content, mode) in sorted(files.items()):
            member = zipfile.ZipInfo(name)
            member.external_attr = mode << 16
            archive.writestr(member, content)
    return buffer.getvalue()


def _files_in(top: Path) -> Iterator[str]:
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = [name for name in subfolders if f"{name}/" not in _LEFT_OUT]
        for name in names:
            if name not in _LEFT_OUT and Path(folder, name).is_file():
                yield Path(folder, name).relative_to(top).as_posix()


def _record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
    return f'"{name}",sha256={digest.decode()},{len(content)}\n'


def _requirements(distribution: metadata.Distribution, extra: str) -> list[Requirement]:
    requirements = map(Requirement, distribution.requires or [])
    return [one for one in requirements if not one.marker or one.marker.evaluate({"extra": extra})]


def _find(name: str) -> metadata.Distribution | None:
    try:
        return metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return None


def _installed_extras(distribution: metadata.Distribution) -> list[str]:
    extras = set(distribution.metadata.get_all("Provides-Extra") or []) - {"dev"}
    installed = []
    for extra in sorted(extras):
        if all(_find(one.name) for one in _requirements(distribution, extra)):
            installed.append(extra)
    return installed


def _pins(extras: list[str]) -> list[str]:
    """Return the installed version of each package that Arbor needs, directly or not."""
    versions = {}
    seen = set()
    waiting = [(_NAME, extra) for extra in ["", *extras]]
    while waiting:
        name, extra = waiting.pop()
        if (name, extra) in seen:
            continue
        seen.add((name, extra))
        distribution = _find(name)
        if not distribution:
            continue
        versions[name] = distribution.version.partition("+")[0]  # no index has a local build
        for one in _requirements(distribution, extra):
            waiting += [(canonicalize_name(one.name), wanted) for wanted in ["", *one.extras]]
    return [f"{name}=={version}" for name, version in sorted(versions.items()) if name != _NAME]
