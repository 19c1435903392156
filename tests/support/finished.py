"""A finished study, of which each test gets a copy in place of running its own."""

import json
import shutil
import time

from tests.support.projects import Project

CODE = "".join(f"line {number}\n" for number in range(1, 13))
SECRET = "customers.csv"  # the last commit before the study added it
_EVAL = "cat value.txt */*.add 2>/dev/null | awk '{sum += $1} END {print \"score: \" 50 + sum}'\n"
_FIRST_IDEAS = [
    "echo 2 > value.txt; sed -i 's/^line 2$/second/' src/code.py",
    "echo 3 > src/new.add; echo 'a helper' > helper.txt",
]
_LATER_IDEA = "echo 5 > value.txt"
_originals = []


def finished_study(tmp_path_factory, path):
    """Return a project whose study has merged two changes. `go_on` adds a third."""
    if not _originals:
        _originals.append(_run_study(tmp_path_factory.mktemp("finished")))
    shutil.copytree(_originals[0], path, symlinks=True, dirs_exist_ok=True)
    project = Project.at(path)
    project.git("update-index", "--refresh")
    return project


def go_on(project):
    """Have the study be as after a resume, in which `value.txt` changed once more."""
    journal = project.session().journal
    earlier = journal.read_text().splitlines()
    later = journal.with_name("later.jsonl").read_text().splitlines()[len(earlier) :]
    with journal.open("a") as file:
        for line in later:
            print(json.dumps(json.loads(line) | {"at": time.time()}), file=file)


def _run_study(path):
    files = {"eval.sh": _EVAL, "value.txt": "0\n", "src/code.py": CODE}
    project = Project(path, files, task={"metric": {"exact": True}}, gate={"kind": "noise"})
    project.write({SECRET: "name,phone\n", "NOTES": "Notes\n"})
    project.git("add", "-A")
    project.git("commit", "-qm", "Add notes")
    assert len(project.run(*_FIRST_IDEAS).merged) == 2
    journal = project.session().journal
    earlier = journal.read_bytes()
    assert len(project.resume(f'ideas=["{_LATER_IDEA}"]').merged) == 3
    journal.rename(journal.with_name("later.jsonl"))
    journal.write_bytes(earlier)
    return path
