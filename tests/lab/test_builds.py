"""Each commit is scored on its own build, and the user's build is never an input by mistake."""

import shutil

import pytest

from arbor.errors import UsageError
from arbor.lab.repo.builds import find_builds
from arbor.measure.dry_run import dry_run
from tests.support.labs import baseline_score
from tests.support.projects import Project, outcomes

# As make does, it builds the program at $1 only if that is older than its source.
BY_TIME = """program=$1
if [ ! -e $program ] || [ main.c -nt $program ]; then
  mkdir -p $(dirname $program) && grep -v // main.c > $program
fi
echo score: $(cat $program)
"""
# As tsc does, it builds only if its notes have another digest of the source.
BY_DIGEST = """notes=$1
if ! cksum main.ts | cmp -s - $notes; then
  mkdir -p $2 && grep -v // main.ts > $2/main.js && cksum main.ts > $notes || exit
fi
value=$(cat $2/main.js) && echo score: $value
"""


def building(path, script, arguments, files, ignored=None, **config):
    evaluation = {"dev": f"sh eval.sh {arguments}", "test": None}
    files = {"eval.sh": script, **files}
    return Project(path, files, ignored, task={"eval": evaluation}, **config)


def with_incremental_build(path, notes, folder):
    ignored = {notes: "", f"{folder}/main.js": ""}
    project = building(path, BY_DIGEST, f"{notes} {folder}", {"main.ts": "1\n"}, ignored)
    project.git("-c", f"alias.build=!sh eval.sh {notes} {folder}", "build")
    return project


def test_builds_are_known_by_name_content_or_source_and_data_is_not(tmp_path):
    for name in ("tools/checker", "data/checker", "bench"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy("/bin/true", tmp_path / name)
    for name in ("data/rows.csv", "release/CMakeCache.txt", "release/notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    builds = ["tools/", "bench", "release/", "a.tsbuildinfo", "fast.cpython-311.so", "fast.c"]
    ignored = [*builds, "data/", "fast.csv", "weights.bin"]
    assert find_builds(tmp_path, ignored, {"fast.pyx"}) == builds


def test_a_committed_program_is_built_again_though_git_writes_it_after_its_source(tmp_path):
    filler = {f"notes/{number}.txt": "" for number in range(300)}
    project = building(tmp_path, BY_TIME, "solver", {"main.c": "1\n", "solver": "9\n", **filler})
    tree = project.run("echo 2 > main.c")
    assert (tree.root.dev, outcomes(tree)["1"]) == (1, ("merged", 2))


def test_a_committed_program_that_nothing_builds_is_refused_unless_its_source_is_fixed(tmp_path):
    project = building(tmp_path, "./bench; echo score: 1", "", {"algo.c": "1\n"})
    shutil.copy("/bin/true", tmp_path / "bench")
    project.git("add", "bench")
    project.git("commit", "-qm", "Add the program")
    with pytest.raises(UsageError, match=r"committed build \(bench\).*algo\.c"):
        dry_run(project.settings())
    assert project.run(task={"protected": ["algo.c"]}).root.dev == 1


def test_a_refused_score_blames_no_exit_code_and_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "a-long-secret-value")
    with pytest.raises(UsageError, match="no value under") as refusal:
        dry_run(building(tmp_path, "echo The score is 0.5", "", {}).settings())
    assert "exited" not in str(refusal.value)
    assert "SOME_API_KEY" not in str(refusal.value)


def test_an_incremental_build_starts_without_the_users_notes(tmp_path):
    project = with_incremental_build(tmp_path, "a.tsbuildinfo", "dist")
    assert outcomes(project.run("echo 2 > main.ts"))["1"] == ("merged", 2)


@pytest.mark.heavy
@pytest.mark.rehearsed
def test_the_rehearsal_meets_a_build_that_passed_for_an_input_and_its_advice_works(tmp_path):
    project = with_incremental_build(tmp_path, "state", "generated")
    with pytest.raises(UsageError, match=r"(?s)a comment in main\.ts.*task\.data"):
        dry_run(project.settings())
    assert dry_run(project.settings("task.data=[]")).runs["dev"][0].score == 1


@pytest.mark.heavy
def test_a_baseline_that_runs_only_the_users_build_of_editable_source_is_refused(tmp_path):
    script = "value=$(cat build/solver) && echo score: $value"
    project = building(tmp_path, script, "", {"main.c": "1\n"}, {"build/solver": "9\n"})
    with pytest.raises(UsageError, match=r"main\.c would not be scored.*task\.setup"):
        baseline_score(project)
    assert baseline_score(project, task={"protected": ["main.c"]}) == 9
    setup = "mkdir -p build && cp main.c build/solver"
    assert baseline_score(project, task={"protected": [], "setup": setup}) == 1


@pytest.mark.heavy
def test_a_target_folder_that_a_variable_names_is_each_checkouts_own(tmp_path, monkeypatch):
    shared = tmp_path / "target"
    monkeypatch.setenv("CARGO_TARGET_DIR", str(shared))
    arguments = "$CARGO_TARGET_DIR/solver"
    sandbox = {"writable": [str(shared)]}
    project = building(tmp_path / "repo", BY_TIME, arguments, {"main.c": "1\n"}, sandbox=sandbox)
    trial = f"echo 5 > main.c; sh eval.sh {arguments}; touch -d tomorrow {arguments}"
    tree = project.run(f"{trial}; echo 1 > main.c; echo note > notes.txt")
    assert outcomes(tree)["1"] == ("done", 1)
    assert (
        project.git("diff", "--name-only", tree.root.code.commit, tree.nodes["1"].code.commit)
        == "notes.txt"
    )
    assert list(shared.iterdir()) == []


@pytest.mark.heavy
@pytest.mark.rehearsed
def test_a_build_in_a_shared_folder_is_refused_but_a_cache_there_is_not(tmp_path):
    shared = tmp_path / "shared"
    sandbox = {"writable": [str(shared)]}
    files = {"main.c": "1\n"}
    project = building(tmp_path / "repo", BY_TIME, f"{shared}/main.o", files, sandbox=sandbox)
    with pytest.raises(UsageError, match=r"main\.o in a folder that sandbox\.writable shares"):
        dry_run(project.settings())

    by_content = (
        f"kernel={shared}/$(cksum < main.c | tr -d ' ').so; [ -e $kernel ] || touch $kernel"
    )
    project.configure(task={"eval": {"dev": f"{by_content}; echo score: 1"}})
    assert dry_run(project.settings()).runs["dev"][0].score == 1
