"""Files travel once, whole and checked, over the real protocol but with no ssh."""

import os
import random
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from arbor.errors import LabError, UsageError
from arbor.hosts import ssh, transfer, wire
from arbor.hosts.folder import Entry, Folder, Piece
from arbor.hosts.transfer import copy


@contextmanager
def served(target, noise=b""):
    """Lend a stand-in that reaches the object through pipes."""
    requests, to_server = (
        os.fdopen(fd, mode) for fd, mode in zip(os.pipe(), ["rb", "wb"], strict=True)
    )
    replies, to_client = (
        os.fdopen(fd, mode) for fd, mode in zip(os.pipe(), ["rb", "wb"], strict=True)
    )
    to_client.write(noise)
    server = threading.Thread(target=wire.serve, args=(target, requests, to_client))
    server.start()
    with requests, replies, to_client:
        try:
            line = SimpleNamespace(input=to_server, output=replies)
            yield wire.Client("box", line, lambda: LabError("cut")).stand_in(type(target))
        finally:
            to_server.close()
            server.join()


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(transfer, "_BATCH_BYTES", 1000)


def folder(path, files=None, **options):
    (path / "root").mkdir(parents=True)
    for name, content in (files or {}).items():
        (path / "root" / name).parent.mkdir(parents=True, exist_ok=True)
        (path / "root" / name).write_bytes(content)
    return Folder(path / "root", path / "notes", **options)


def contents(place):
    files = [path for path in place.root.rglob("*") if path.is_file()]
    return {str(path.relative_to(place.root)): path.read_bytes() for path in files}


def send(source, target, names, **options):
    """Copy the files, and return how many bytes travelled."""
    reports = []
    entries = source.describe(list(names))
    assert copy(source, target, entries, lambda *report: reports.append(report), **options) == []
    return sum(total for done, total in reports if done == total)


def test_files_of_any_name_and_size_arrive_and_are_sent_once(tmp_path):
    rng = random.Random(0)
    names = ["-rf", "a b/$(x)\n.csv", "ü/数", os.fsdecode(b"\xff.bin"), "empty", "deep/er/file"]
    sizes = [1, 999, 1000, 1001, 0, 4321]
    files = {name: rng.randbytes(size) for name, size in zip(names, sizes, strict=True)}
    source = folder(tmp_path / "home", files)
    target = folder(tmp_path / "host")
    (source.root / "-rf").chmod(0o755)
    with served(target, noise=b"Welcome to {your} box") as there:
        assert send(source, there, files) == sum(sizes)
        assert send(source, there, files) == 0
    assert contents(target) == files
    assert os.access(target.root / "-rf", os.X_OK)


@pytest.mark.parametrize("is_changed_meanwhile", [False, True])
def test_a_cut_transfer_shows_no_part_and_goes_on_where_it_stopped(tmp_path, is_changed_meanwhile):
    files = {"big": random.Random(1).randbytes(5000)}
    source = folder(tmp_path / "home", files, follows_links=True)
    target = folder(tmp_path / "host", follows_links=True)

    def cut(done, total):
        if done == 3000:
            raise ssh.Unreachable

    with pytest.raises(ssh.Unreachable):
        copy(source, target, source.describe(["big"]), cut)
    assert contents(target) == {}
    if is_changed_meanwhile:
        files["big"] = files["big"][::-1]
        (source.root / "big").write_bytes(files["big"])
    assert send(source, target, files) == (7000 if is_changed_meanwhile else 2000)
    assert contents(target) == files


def test_of_a_log_that_has_grown_only_the_new_part_travels(tmp_path):
    source = folder(tmp_path / "host", {"log": b"a" * 3000})
    target = folder(tmp_path / "home")
    send(source, target, ["log"])
    (source.root / "log").write_bytes(b"a" * 3000 + b"more")
    assert send(source, target, ["log"]) == 4
    assert contents(target) == contents(source)


def test_a_file_that_changes_on_its_way_is_named_and_not_put_in_place(tmp_path):
    source = folder(tmp_path / "home", {"a": b"first"})
    target = folder(tmp_path / "host")
    entries = source.describe(["a"])
    (source.root / "a").write_bytes(b"other")
    assert copy(source, target, entries) == ["a"]
    assert contents(target) == {}


def test_only_a_file_that_was_edited_here_is_set_aside_before_it_is_replaced(tmp_path):
    kept = {}
    source = folder(tmp_path / "host", {"edited": b"1", "left": b"1"})
    target = folder(
        tmp_path / "home", set_aside=lambda name: kept.update({name: contents(target)[name]})
    )
    send(source, target, ["edited", "left"])
    (target.root / "edited").write_bytes(b"my notes")
    for name in ("edited", "left"):
        (source.root / name).write_bytes(b"22")
    send(source, target, ["edited", "left"])
    assert (kept, contents(target)) == ({"edited": b"my notes"}, contents(source))


def test_what_the_host_has_remade_stays_for_a_resume_until_home_changes_it(tmp_path):
    source = folder(tmp_path / "home", {"split": b"home's"})
    target = folder(tmp_path / "host", follows_links=True)
    send(source, target, ["split"])
    (target.root / "split").write_bytes(b"host's")
    assert send(source, target, ["split"], keeps_changes=True) == 0
    (source.root / "split").write_bytes(b"newer")
    assert send(source, target, ["split"], keeps_changes=True) == 5


def test_a_candidates_links_and_pipes_are_never_read(tmp_path):
    (tmp_path / "held-out").write_bytes(b"secret")
    source = folder(tmp_path / "host", {"toolbox/held-out": b"public"})
    entry = source.describe(["toolbox/held-out"])["toolbox/held-out"]
    (source.root / "toolbox").rename(source.root / "moved")
    (source.root / "toolbox").symlink_to(tmp_path)
    (source.root / "link").symlink_to(tmp_path / "held-out")
    os.mkfifo(source.root / "pipe")
    assert source.describe(["toolbox/held-out", "link", "pipe"]) == {}
    assert source.read([Piece("toolbox/held-out", entry, 0, 6)]) == bytes(6)


@pytest.mark.parametrize("name", ["../outside", "a/../../outside", "", "./a", "{tmp}/outside"])
def test_a_name_that_leads_out_is_refused_with_the_hosts_name(tmp_path, name):
    piece = Piece(name.format(tmp=tmp_path), Entry("folder"), 0, 0)
    with served(folder(tmp_path)) as there, pytest.raises(LabError, match=r"On box: .* no path"):
        there.write([piece], b"")
    assert not (tmp_path / "outside").exists()


@pytest.mark.parametrize(
    "host", ["", "-oProxyCommand=true", "a b", "a;b", "$(a)", "a`b`", "a\n", "box:/folder", "a'b"]
)
def test_a_hosts_name_is_never_an_option_or_shell_code(host):
    with pytest.raises(UsageError, match="names no host"):
        ssh.Command(host, "true")
