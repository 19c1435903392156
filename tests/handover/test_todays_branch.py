"""`ship`, `merge` and `clean` work on the repository as the user has it today."""

import os
import re
import signal
import subprocess
import time
from unittest.mock import Mock

import pytest

from arbor.errors import ArborError, UsageError
from arbor.gate.claim import Claim
from arbor.handover import github
from arbor.handover.clean import clean
from arbor.handover.merge import merge_trunk
from arbor.handover.ship import Shipping
from arbor.lab import Git, experiment_ref
from arbor.lab.dvc.experiments import DvcExperiments
from arbor.measure.measurer import Measurer
from arbor.study.lifecycle.repair import repair
from tests.support.finished import CODE, SECRET, finished_study, go_on
from tests.support.projects import Project, wait_until

SHIP = "research/x/ship"
TRUNK = "research/x/trunk"


@pytest.fixture
def project(tmp_path_factory, tmp_path):
    return finished_study(tmp_path_factory, tmp_path / "repo")


def merged(project):
    return merge_trunk(project.session(), with_scaffold=False)


def read(project, name):
    return (project.path / name).read_text()


def commit(project, files):
    project.write(files)
    project.git("add", "--", *files)
    project.git("commit", "-qm", "My own work")
    return project.git("rev-parse", "HEAD")


def state(project):
    return project.users_state()[1:]  # the index's bytes hold the files' times


def add_hook(project, name, script):
    project.write({f".git/hooks/{name}": f"#!/bin/sh\n{script}\n"})
    (project.path / ".git/hooks" / name).chmod(0o755)


def test_what_was_amended_away_stays_out_of_the_files_and_the_history(project):
    project.git("rm", "-q", SECRET)
    project.git("commit", "-q", "--amend", "--no-edit")
    assert project.arbor("ship", "--no-ablation")[0] == 0
    merged(project)
    assert read(project, "value.txt") == "2\n"
    assert not project.git("diff", "main", SHIP)
    assert SECRET not in project.git("rev-list", "--objects", "main", SHIP)


def test_edits_and_new_files_follow_a_renamed_folder(project):
    project.git("mv", "src", "lib")
    commit(project, {"lib/code.py": CODE.replace("line 4", "mine")})
    merged(project)
    assert read(project, "lib/code.py").startswith("line 1\nsecond\nline 3\nmine\n")
    assert read(project, "lib/new.add") == "3\n"
    assert not (project.path / "src").exists()


def by_arbor(project):
    merged(project)
    project.git("rm", "-q", "helper.txt")
    project.git("commit", "-qm", "Remove the helper")


def by_arbor_and_then_rewritten(project):
    merged(project)
    project.git("reset", "-q", "--hard", "HEAD^2")
    project.git("rm", "-q", "helper.txt")
    project.git("commit", "-q", "--amend", "--no-edit")


def by_arbor_and_then_squashed(project):
    merged(project)
    project.git("reset", "-q", "--soft", "HEAD^")
    project.git("rm", "-qf", "helper.txt")
    project.git("commit", "-qm", "What I like of it")


def by_a_squash(project):
    project.git("checkout", f"{TRUNK}~2", "--", "value.txt", "src", "helper.txt")
    commit(project, {"value.txt": "2\n"})
    project.git("rm", "-q", "helper.txt")
    project.git("commit", "-qm", "Remove the helper")


@pytest.mark.parametrize(
    "take", [by_arbor, by_arbor_and_then_rewritten, by_arbor_and_then_squashed, by_a_squash]
)
def test_a_later_merge_brings_only_what_is_new_and_nothing_that_was_removed(project, take):
    take(project)
    assert "already in this branch" in merged(project)
    go_on(project)
    merged(project)
    assert project.git("diff", "--name-only", "HEAD^", "HEAD") == "value.txt"
    assert read(project, "value.txt") == "5\n"


def squash_without(project, left_out):
    """Commit the study's first two changes under a new message, but for these files."""
    names = {"value.txt", "src/code.py", "src/new.add", "helper.txt"} - set(left_out)
    project.git("checkout", f"{TRUNK}~2", "--", *names)
    later = {"GIT_COMMITTER_DATE": f"@{time.time() + 1:.0f} +0000"}  # git's times are whole seconds
    subprocess.run(["git", "commit", "-qm", "Gain (#1)"], cwd=project.path, env=os.environ | later)


@pytest.mark.parametrize(
    "left_out", [["helper.txt"], ["helper.txt", "src/new.add"], ["src/code.py", "value.txt"]]
)
def test_what_a_squash_left_out_comes_only_when_asked_for(project, left_out):
    squash_without(project, left_out)
    before = state(project)
    with pytest.raises(UsageError, match=f"edits to {', '.join(left_out)}. .*--rest"):
        merged(project)
    assert state(project) == before
    assert project.arbor("merge", "--rest")[0] == 0
    assert project.git("diff", "--name-only", "HEAD^", "HEAD").split() == left_out


def test_what_a_squash_left_out_of_a_shipment_can_stay_out_for_good(project):
    assert project.arbor("ship", "--no-ablation")[0] == 0
    project.git("cherry-pick", f"{SHIP}^")
    go_on(project)
    with pytest.raises(UsageError, match=r"edits to helper\.txt, src/new\.add\. ") as stop:
        Shipping(project.session(), [], ablates=False)
    subprocess.run(str(stop.value).splitlines()[-1], shell=True, cwd=project.path, check=True)
    merged(project)
    assert project.git("diff", "--name-only", "HEAD^", "HEAD") == "value.txt"


def test_a_failure_on_a_branch_that_has_moved_says_so(project):
    commit(project, {"eval.sh": "[ -e helper.txt ] && exit 1; echo score: 50\n"})
    code, output = project.arbor("ship", "--no-ablation")
    assert code and "no score" in output and "Your branch has moved since the study" in output


def test_a_merge_that_was_reset_away_can_be_made_again(project):
    merged(project)
    files = project.git("rev-parse", "HEAD^{tree}")
    project.git("reset", "-q", "--hard", "HEAD^")
    merged(project)
    assert project.git("rev-parse", "HEAD^{tree}") == files


def test_a_clash_changes_nothing_and_can_be_settled_as_the_error_says(project):
    commit(project, {"value.txt": "1\n"})
    before = state(project)
    with pytest.raises(UsageError, match=r"lines of value\.txt") as clash:
        merged(project)
    assert state(project) == before

    with pytest.raises(subprocess.CalledProcessError):
        project.git("cherry-pick", re.search(r"git cherry-pick (\w+)", str(clash.value))[1])
    project.git("checkout", "--ours", "value.txt")
    project.git("commit", "-qa", "--no-edit")
    assert (read(project, "value.txt"), read(project, "src/new.add")) == ("1\n", "3\n")
    assert "already in this branch" in merged(project)


@pytest.mark.parametrize("name", ["helper.txt", "helper.txt/inside"])
def test_an_ignored_file_is_not_overwritten(project, name):
    project.write({".git/info/exclude": "helper.txt\n", name: "my submission"})
    with pytest.raises(UsageError, match=f"overwritten: {name}"):
        merged(project)
    assert read(project, name) == "my submission"


def test_a_merge_that_a_hook_refuses_leaves_nothing_behind(project):
    add_hook(project, "pre-merge-commit", "echo Not on Fridays; exit 1")
    before = state(project)
    with pytest.raises(ArborError, match="Not on Fridays"):
        merged(project)
    assert state(project) == before
    assert not (project.path / ".git/MERGE_HEAD").exists()


@pytest.mark.parametrize(
    ("cure", "committed", "edit_is_in"),
    [("git commit --no-edit", "2", ["diff"]), ("git stash", "0", ["stash", "show", "-p"])],
)
def test_a_merge_that_an_edit_keeps_from_being_undone_ends_as_the_error_says(
    project, cure, committed, edit_is_in
):
    add_hook(project, "pre-merge-commit", "echo my edit >> value.txt; exit 1")
    with pytest.raises(ArborError, match=f"`{cure}`"):
        merged(project)
    project.git(*cure.split()[1:])
    assert not (project.path / ".git/MERGE_HEAD").exists()
    assert project.git("show", "HEAD:value.txt") == committed
    assert "+my edit" in project.git(*edit_is_in)


def test_the_users_own_unfinished_merge_is_left_alone(project):
    side = project.git("commit-tree", "-p", "HEAD", "-m", "Side", "HEAD^{tree}")
    project.git("merge", "--no-ff", "--no-commit", side)
    with pytest.raises(UsageError, match="under way"):
        merged(project)
    assert project.git("rev-parse", "MERGE_HEAD") == side


def test_a_merge_is_finished_though_arbor_is_killed_in_the_middle(project, tmp_path):
    add_hook(project, "pre-merge-commit", "touch ../here; until [ -e ../go ]; do sleep 0.05; done")
    add_hook(project, "post-merge", "touch ../done")
    with project.fork("merge"):
        wait_until((tmp_path / "here").exists)
    (tmp_path / "go").touch()
    wait_until((tmp_path / "done").exists)
    assert project.git("log", "-1", "--format=%s") == "Merge Arbor study x"
    assert not project.git("status", "--porcelain")


@pytest.mark.heavy  # it ships twice
def test_commits_are_signed_if_the_user_signs_and_shipping_again_keeps_them(project, home):
    signer = home / "signer"
    signer.write_text(
        "#!/bin/sh\ncat > /dev/null; printf '\\n[GNUPG:] SIG_CREATED D\\n' >&2\n"
        "printf -- '-----BEGIN PGP SIGNATURE-----\\n\\n%s\\n-----END PGP SIGNATURE-----\\n' $$\n"
    )
    signer.chmod(0o755)
    project.git("config", "commit.gpgSign", "true")
    project.git("config", "gpg.program", "false")
    with pytest.raises(ArborError, match="could not sign"):
        merged(project)

    project.git("config", "gpg.program", str(signer))
    base = project.git("rev-parse", "HEAD")
    assert project.arbor("ship", "--no-ablation")[0] == 0
    shipped = project.git("rev-parse", SHIP)
    assert project.arbor("ship", "--no-ablation")[0] == 0
    assert project.git("rev-parse", SHIP) == shipped
    merged(project)
    commits = project.git("rev-list", "main", SHIP, f"^{base}").split()
    assert ["\ngpgsig" in project.git("cat-file", "commit", it) for it in commits] == [True] * 5


def test_clean_and_ship_leave_the_branches_that_the_user_has_committed_to(project):
    project.git("switch", "-qc", SHIP)
    on_ship = commit(project, {"NOTES": "Explained\n"})
    project.git("switch", "-q", TRUNK)
    on_trunk = commit(project, {"NOTES": "Polished\n"})
    project.git("switch", "-q", "main")
    with pytest.raises(UsageError, match="not as Arbor left it"):
        Shipping(project.session(), [], ablates=False)

    lines = list(clean(project.session(), branches=True, experiments=True, stub=False))
    assert f"{TRUNK} is not as Arbor left it. It stays." in lines
    assert project.git("rev-parse", SHIP, TRUNK).split() == [on_ship, on_trunk]
    assert not project.git("branch", "--list", "research/x/n[12]")


def test_repair_stops_at_a_trunk_with_the_users_commit_until_that_has_another_name(project):
    project.git("switch", "-q", TRUNK)
    own = commit(project, {"NOTES": "Polished\n"})
    with project.session().journal.open("a") as journal:
        journal.write("damaged\ndamaged\n")
    with pytest.raises(UsageError, match="git branch -m"):
        repair(project.session())
    project.git("branch", "-m", TRUNK, "mine")
    repair(project.session())
    assert project.git("rev-parse", "mine", TRUNK).split() == [
        own,
        project.session().load().trunk.commit,
    ]


def test_a_node_that_is_recorded_again_leaves_a_branch_that_the_user_has_moved(project):
    git = Git(project.path)
    base = project.git("rev-parse", "HEAD")
    store = DvcExperiments(git, project.path / ".git", base, Mock(), project.path / "clone")
    project.git("branch", "-f", "research/x/n1", project.git("commit-tree", "-m", "Own", "HEAD:"))
    for node in ("n1", "n2"):
        store.record(f"x-{node}", base, f"research/x/{node}")
    assert project.git("log", "-1", "--format=%s", "research/x/n1") == "Own"
    assert (
        project.git("rev-parse", "research/x/n2", experiment_ref(base, "x-n1")).split()
        == [base] * 2
    )


def test_the_stub_stays_once_it_holds_the_users_settings(project):
    project.write({".dvc/config.local": "[remote]"})
    list(clean(project.session(), branches=False, experiments=False, stub=True))
    assert read(project, ".dvc/config.local") == "[remote]"


def test_an_unproven_result_gets_a_request_only_with_consent(project, monkeypatch):
    monkeypatch.setattr(Claim, "is_proven", False)
    monkeypatch.setattr(github, "check_gh", Mock())
    monkeypatch.setattr(github, "open_request", Mock(return_value="It is open."))
    code, output = project.arbor("ship", "--no-ablation", "--pr")
    assert code == 2 and "--yes" in output and "It is open." not in output
    assert "It is open." in project.arbor("ship", "--no-ablation", "--pr", "--yes")[1]


def test_ctrl_c_during_ship_says_how_to_go_on(project, monkeypatch):
    measure = Measurer.measure

    async def interrupted(*args, **options):
        os.kill(os.getpid(), signal.SIGINT)
        return await measure(*args, **options)

    monkeypatch.setattr(Measurer, "measure", interrupted)
    code, output = project.arbor("ship")
    assert code == 130 and "Stopped." in output
    assert not project.git("branch", "--list", SHIP)


@pytest.mark.heavy  # it needs a study of its own
def test_a_result_that_is_worse_is_taken_only_with_anyway(tmp_path):
    task = {"metric": {"exact": True}, "eval": {"final": "sh eval.sh final"}}
    project = Project(tmp_path, task=task, gate={"kind": "noise"})
    project.run("echo 1 > src/a.txt; echo -20 > src/a.final")
    for command in ("ship", "merge"):
        code, output = project.arbor(command, "x")
        assert code == 2 and "--anyway" in output
    assert project.git("branch", "--list", SHIP) == project.git("ls-files", "src/a.txt") == ""
    assert project.arbor("ship", "--anyway")[0] == project.arbor("merge", "--anyway")[0] == 0
    assert not project.git("diff", "main", SHIP)
