"""BrowseComp's data file: download, cache, decrypt and split."""

import base64
import csv
import hashlib
import sys
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import httpx
import settings

MAX_BYTES = 50_000_000
WAY_OUT = (
    "Set task.vars.BROWSECOMP_DATA to a copy of the file, "
    "or to stand-in for a small offline corpus."
)


@dataclass(frozen=True)
class Example:
    id: str  # the row's number, which gives nothing away
    question: str
    answer: str


def xor(data: bytes, canary: str) -> bytes:
    key = hashlib.sha256(canary.encode()).digest()
    return bytes(a ^ b for a, b in zip(data, cycle(key)))


def decrypt(text: str, canary: str) -> str:
    return xor(base64.b64decode(text.strip(), validate=True), canary).decode()


def parse(content: bytes, source: str) -> list[Example]:
    examples: list[Example] = []
    try:
        lines = [line for line in content.decode("utf-8-sig").splitlines() if line.strip()]
        header = lines.pop(0) if lines else ""
        delimiter = max(",;\t", key=header.count)  # a spreadsheet may have saved the copy
        columns = [name.strip(' "').lower() for name in header.split(delimiter)]
        if not {"problem", "answer", "canary"} <= set(columns):
            sys.exit(
                f"{source} does not start with the columns "
                f"problem,answer,problem_topic,canary. {WAY_OUT}"
            )
        rows = csv.DictReader(
            lines, columns, restval="", delimiter=delimiter, skipinitialspace=True
        )
        for row in rows:
            if not any(row.values()):
                continue
            question = decrypt(row["problem"], row["canary"])
            answer = decrypt(row["answer"], row["canary"])
            if not (question and answer):
                raise ValueError("a field is empty")
            examples.append(Example(f"q{len(examples) + 1:04}", question, answer))
    except (ValueError, csv.Error) as error:
        sys.exit(f"{source}: row {len(examples) + 1} can't be decrypted ({error}). {WAY_OUT}")
    return examples


def download(url: str) -> bytes:
    content = bytearray()
    timeout = httpx.Timeout(20, connect=5)
    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=timeout) as reply:
            if reply.is_error:
                sys.exit(f"The data file at {url} answered {reply.status_code}. {WAY_OUT}")
            for chunk in reply.iter_bytes():
                content += chunk
                if len(content) > MAX_BYTES:
                    sys.exit(
                        f"{url} is larger than {MAX_BYTES:,} bytes, "
                        f"so it is not BrowseComp's file. {WAY_OUT}"
                    )
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        sys.exit(
            f"The data file at {url} could not be downloaded: "
            f"{error or type(error).__name__}. {WAY_OUT}"
        )
    return bytes(content)


def read_local(name: str) -> bytes:
    path = Path(settings.text(name)).expanduser()
    if not path.is_absolute():
        sys.exit(
            f"task.vars.BROWSECOMP_{name} must be a file's absolute path, "
            f"not {settings.text(name)!r}."
        )
    try:
        if path.stat().st_size > MAX_BYTES:
            sys.exit(
                f"task.vars.BROWSECOMP_{name}: {path} "
                f"is larger than the limit of {MAX_BYTES:,} bytes."
            )
        return path.read_bytes()
    except OSError as error:
        sys.exit(f"task.vars.BROWSECOMP_{name}: {path} can't be read ({error.strerror}).")


def load(source: str) -> list[Example]:
    if not source.startswith(("http://", "https://")):
        return parse(read_local("DATA"), source)
    cached = settings.DATA / "source" / f"{hashlib.sha256(source.encode()).hexdigest()[:16]}.csv"
    content = cached.read_bytes() if cached.exists() else download(source)
    examples = parse(content, source)  # first, so that an error page is never cached
    if examples:
        save(cached, content)
    return examples


def save(path: Path, content: bytes) -> None:
    """Write the file whole or not at all. Another study may read it, so skip an unchanged one."""
    if path.exists() and path.read_bytes() == content:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    part = path.with_suffix(".part")
    part.write_bytes(content)
    part.replace(path)


def split(examples: list[Example], dev: int, test: int, seed: int) -> dict[str, list[Example]]:
    """Take dev from one end of a seeded order, and test from the other.

    That makes a smaller split part of a larger one.
    """
    by_question = {example.question: example for example in examples}
    order = sorted(
        by_question.values(),
        key=lambda example: hashlib.sha256(f"{seed} {example.id}".encode()).digest(),
    )
    if dev + test > len(order):
        sys.exit(
            f"The splits need {dev} + {test} questions, and the data has {len(order)}. "
            "Lower task.vars.BROWSECOMP_DEV_SIZE or task.vars.BROWSECOMP_TEST_SIZE."
        )
    return {"dev": order[:dev], "test": order[::-1][:test]}
