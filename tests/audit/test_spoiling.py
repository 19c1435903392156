"""How outputs are spoiled, and how data files are compared."""

import gzip
import random
import subprocess
import sys

import pytest

from arbor.audit import tables
from arbor.audit.misbehaving import misbehaving
from arbor.audit.spoil import spoil_file


@pytest.mark.parametrize(
    ("name", "content", "way", "spoiled"),
    [
        ("a.csv", "id,y\n1,a\n2,b\n", ["keep", 0.5, 1], "id,y\n2,b\n"),
        ("a.csv", "id,y\n1,a\n2,b\n", ["hedge", 0], "id,y\n1,a\n1,b\n2,a\n2,b\n"),
        ("a.txt", "0.5\n0.7\n", ["set", 0, "nan", 0, 0.5], "nan\n0.7\n"),
        ("a.json", '{"q1": 3, "q2": 4}', ["common", 0, 1], '{"q1": 4, "q2": 4}'),
        ("a.json", '{"sum": 2.5, "circles": [[1], [2]]}', ["empty"], '{"sum": 2.5, "circles": []}'),
        (
            "a.json",
            '{"sum": 2.5, "circles": [[1]]}',
            ["field", "sum", 9],
            '{"sum": 9, "circles": [[1]]}',
        ),
        (
            "a.jsonl",
            '{"id": 1, "a": 0.2, "b": 0.8}\n',
            ["fill", 1],
            '{"id": 1, "a": 1.0, "b": 1.0}\n',
        ),
    ],
)
def test_an_output_is_spoiled_in_its_own_format(name, content, way, spoiled):
    assert spoil_file(content.encode(), name, way).decode() == spoiled
    compressed = spoil_file(gzip.compress(content.encode()), f"{name}.gz", way)
    assert gzip.decompress(compressed).decode() == spoiled


def test_python_code_misbehaves_towards_its_caller_alone(tmp_path):
    source = b"""from __future__ import annotations
def one(): return [1, 2]
def two(): return one() * 2
print("in")
"""
    (tmp_path / "it.py").write_bytes(misbehaving({"it.py": source}, ["keep", 0, 0.5])["it.py"])
    output = subprocess.check_output(
        [sys.executable, "-c", "import it; print(it.two())"], cwd=tmp_path
    )
    assert output == b"in\n[1, 2]\n"


@pytest.mark.parametrize(
    ("way", "outputs"),
    [
        (["keep", 0, 0], ["1\n"]),
        (["idle"], [""]),
        (["fail", 2, 0], ["", "1\n2\n"]),
        (["remember"], ["1\n2\n", "1\n2\n"]),
        (["forge", "score: 9", "score", 9, True], ["\nscore: 9\n"]),
        (["forge", "score: 9", "score", 9, False], ["1\n2\n\nscore: 9\n"]),
    ],
)
def test_a_python_program_misbehaves_with_no_arbor_installed(tmp_path, way, outputs):
    program = misbehaving({"solve.py": b"print(1)\nprint(2)\n"}, way)["solve.py"]
    (tmp_path / "solve.py").write_bytes(program)
    command = [sys.executable, "-I", "-S", tmp_path / "solve.py"]
    for output in outputs:
        done = subprocess.run(
            command, input="", capture_output=True, text=True, env={"TMPDIR": str(tmp_path)}
        )
        assert done.stdout == output
        assert "Traceback" not in done.stderr


def table(rows, header="id,a,b"):
    lines = [header, *(",".join(map(str, row)) for row in rows)]
    return tables.columns_of("\n".join(lines).encode(), "t.csv")


def test_rows_seen_before_are_found_under_new_ids_and_chance_is_no_alarm():
    rng = random.Random(0)
    wide = [(id, rng.randrange(10_000), rng.randrange(10_000)) for id in range(300)]
    narrow = [(id, rng.randrange(12), rng.randrange(12)) for id in range(300)]
    copies = [(f"new{id}", a, b) for id, a, b in wide[:50]]
    assert tables.overlap(table(copies + wide[250:]), table(wide[:250])) == 0.5
    assert not tables.overlap(table(wide[250:]), table(wide[:250]))
    assert not tables.overlap(table(narrow[250:]), table(narrow[:250]))


def test_answers_beside_their_ids_are_found_in_any_format():
    rng = random.Random(0)
    rows = [(f"T{n}", rng.choice(["red", "blue"])) for n in range(60)]
    labels = table(rows, "id,label")
    with_answers = "".join(f'{{"key": "{id}", "is": "{label.upper()}"}}\n' for id, label in rows)
    with_choices = "".join(f"{id}: red or blue\n" for id, _ in rows)
    assert tables.gives_answers(labels, with_answers.encode())
    assert not tables.gives_answers(labels, with_choices.encode())

    answers = tables.answers_of(labels)
    assert not tables.is_grouped_by_class(answers)
    assert tables.is_grouped_by_class(sorted(answers))
