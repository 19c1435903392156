"""A large study opens from a stored summary, which may change nothing but the speed."""

import json
import os
import shutil
from pathlib import Path

import pytest

from arbor.handover import record
from arbor.text import plain
from arbor.tree import EXAMPLES, Session, events as ev
from arbor.views.data import stored_summary
from arbor.views.data.stored_summary import FILE_NAME, store_summary
from arbor.views.terminal.rich_text import print_study
from arbor.views.web.export import standalone_page
from tests.support import journals


@pytest.fixture(autouse=True)
def every_study_is_large(monkeypatch):
    monkeypatch.setattr(stored_summary, "LARGE_JOURNAL_BYTES", 0)


@pytest.fixture
def replays(monkeypatch):
    """The sessions whose journals have been replayed."""
    replayed = []
    reader = Session.reader

    def counted_reader(session):
        replayed.append(session)
        return reader(session)

    monkeypatch.setattr(Session, "reader", counted_reader)
    return replayed


@pytest.fixture
def show(capsys):
    def run(session):
        print_study(session)
        return capsys.readouterr().out

    return run


def study_with_examples(repo):
    """Return a stopped study whose interval comes from the files of its runs."""
    journal = journals.Journal(repo).baseline(0.5)

    def measure_with_examples(id, score):
        content = json.dumps({str(n): float(n < 200 * score) for n in range(200)}).encode()
        journal.measure(id, "test", [score], "trunk", files={EXAMPLES: content})

    measure_with_examples("ROOT", 0.5)
    journal.run(journal.propose("An idea"), 0.75, merge=True)
    measure_with_examples("1", 0.75)
    return journal.stop()


@pytest.mark.parametrize("study", [journals.small, journals.varied, journals.hostile])
def test_the_second_show_prints_the_same_without_a_replay(tmp_path, show, replays, study):
    session = study(tmp_path).session
    first = show(session)
    assert show(session) == first == plain(first)
    assert len(replays) == 1


def test_a_summary_stored_at_the_stop_spares_the_first_show_its_replay(tmp_path, show, replays):
    session = journals.small(tmp_path).stop().session
    with session.lock():
        store_summary(session)
    replays.clear()
    assert "finished: ran all its experiments" in show(session)
    assert not replays


def test_a_small_study_gets_no_summary(tmp_path, show, monkeypatch):
    session = journals.small(tmp_path).stop().session
    monkeypatch.setattr(stored_summary, "LARGE_JOURNAL_BYTES", session.journal.stat().st_size + 1)
    show(session)
    store_summary(session)
    assert not (session.path / FILE_NAME).exists()


def test_a_new_event_shows(tmp_path, show):
    journal = journals.small(tmp_path)
    show(journal.session)
    journal.add(ev.Pruned(node="1.3", lesson="No data."))
    assert "✂ 1.3" in show(journal.session)


def test_damage_shows_although_the_journal_keeps_its_size_and_date(tmp_path, show):
    session = journals.small(tmp_path).stop().session
    assert "damaged" not in show(session)
    before = session.journal.stat()
    session.journal.write_bytes(session.journal.read_bytes().replace(b"\n{", b"\n?", 1))
    os.utime(session.journal, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "is damaged at line 2" in show(session)


def test_run_files_that_go_change_or_return_are_noticed(tmp_path, show):
    journal = study_with_examples(tmp_path)
    session = journal.session
    intact = show(session)
    assert "95% confidence interval" in intact

    for node in (journal.tree.root, journal.tree.trunk):
        path = session.run_files.folder(node.runs("test")[0].key) / EXAMPLES
        content = path.read_bytes()
        path.unlink()
        assert "files of its runs are missing" in show(session)
        path.write_bytes(content)
        assert show(session) == intact
        path.write_bytes(content.replace(b"1.0", b"0.0"))
        assert "files of its runs are missing" in show(session)
        path.write_bytes(content)


def test_whether_a_process_runs_the_study_is_never_stored(tmp_path, show):
    session = journals.small(tmp_path).session
    for _ in range(2):
        with session.lock():
            assert "demo, running" in show(session)
        assert "demo, not running" in show(session)


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda content: b"", id="empty"),
        pytest.param(lambda content: content[:-9], id="torn"),
        pytest.param(lambda content: content.replace(b"0.6", b"0.9"), id="edited"),
        pytest.param(lambda content: b"x\n" + b"[" * 100_000, id="deep"),
        pytest.param(lambda content: b"\xff\n\xff", id="binary"),
    ],
)
def test_a_damaged_summary_is_replaced(tmp_path, show, damage):
    session = journals.small(tmp_path).stop().session
    expected = show(session)
    path = session.path / FILE_NAME
    content = path.read_bytes()
    path.write_bytes(damage(content))
    assert show(session) == expected
    assert path.read_bytes() == content


def test_a_link_in_its_place_is_replaced_and_its_target_is_left_alone(tmp_path, show):
    session = journals.small(tmp_path).stop().session
    notes = tmp_path / "notes.txt"
    notes.write_text("Mine.")
    (session.path / FILE_NAME).symlink_to(notes)
    show(session)
    assert notes.read_text() == "Mine."


def test_another_version_of_arbor_ignores_it(tmp_path, show, replays, monkeypatch):
    session = journals.small(tmp_path).stop().session
    source = tmp_path / "package" / "views" / "wording.py"
    source.parent.mkdir(parents=True)
    monkeypatch.setattr(stored_summary, "_PACKAGE", tmp_path / "package")
    for code in ("old = 1", "new = 1"):
        source.write_text(code)
        show(session)
    assert len(replays) == 2


def test_a_summary_that_came_with_a_copied_folder_is_ignored(tmp_path, show, replays):
    session = journals.small(tmp_path).stop().session
    show(session)
    original = session.path.rename(tmp_path / "original")
    shutil.copytree(original, session.path)
    show(session)
    assert len(replays) == 2


def test_a_moved_study_names_its_new_place(tmp_path, show):
    show(journals.small(tmp_path / "old").stop("interrupted").session)
    moved = (tmp_path / "old").rename(tmp_path / "new")
    assert f"--cwd {moved}" in show(Session(moved / ".arbor/sessions/demo"))


def test_a_folder_that_can_not_be_written_still_shows(tmp_path, show, monkeypatch):
    session = journals.small(tmp_path).stop().session

    def refuse(path, content):
        raise PermissionError(path)

    # Permissions wouldn't stop root.
    monkeypatch.setattr(Path, "write_bytes", refuse)
    store_summary(session)
    assert "Add the hour of day" in show(session)
    assert not list(session.path.glob(f"{FILE_NAME}*"))


def test_it_is_neither_pushed_nor_exported(tmp_path):
    journal = journals.small(tmp_path).stop()
    store_summary(journal.session)
    checksum = (journal.session.path / FILE_NAME).read_text().splitlines()[0]
    assert checksum not in standalone_page(journal.session)
    assert FILE_NAME not in record.outgoing(journal.session, redact=str)
