"""`export`, `report -o` and `judge --output` replace only what Arbor wrote."""

import pytest

from arbor.lab.repo import outputs
from arbor.lab.repo.written import InTheWay, Written
from tests.support.finished import finished_study


@pytest.mark.parametrize(
    ("command", "target", "name"),
    [
        (["export"], "", "x.csv"),
        (["report"], "r.md", "r-scores.svg"),
        (["judge", "main", "research/x/trunk"], "", "verdict.md"),
    ],
)
def test_a_command_replaces_its_own_files_and_stops_at_an_edited_one(
    tmp_path_factory, tmp_path, command, target, name
):
    project = finished_study(tmp_path_factory, tmp_path / "repo")
    outside = tmp_path / "outside"
    command = [*command, "-o", str(outside / target)]
    for _ in range(2):
        code, output = project.arbor(*command)
        assert code == 0, output
    for file in outside.iterdir():
        file.unlink()
    (outside / name).write_text("Mine")
    code, output = project.arbor(*command)
    assert code == 2 and name in output
    assert [file.read_text() for file in outside.iterdir()] == ["Mine"]


def test_a_stream_a_link_and_an_empty_file_can_be_written_to_again_and_again(tmp_path):
    link = tmp_path / "link"
    link.symlink_to("empty")
    link.touch()
    with (tmp_path / "log").open("a") as log:
        stream = tmp_path / f"/dev/fd/{log.fileno()}"
        for content in (b"1", b"2"):
            outputs.save(Written(tmp_path), {stream: content, link: content})
    assert [(tmp_path / name).read_text() for name in ("log", "empty")] == ["12", "2"]


def test_without_a_record_only_the_same_content_is_written_again(tmp_path):
    for _ in range(2):
        outputs.save(None, {tmp_path / "report": b"1"})
    with pytest.raises(InTheWay):
        outputs.save(None, {tmp_path / "report": b"2"})
