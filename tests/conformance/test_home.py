"""In the home folder, a command reads only what it is given. A baseline is told what it missed."""

import os
import subprocess

import pytest

from arbor.errors import UsageError
from tests.support.labs import DEV_ONLY, as_agent, baseline_score
from tests.support.projects import BIN, EVAL, outcomes

WIN = "echo 1 > src/a.txt"
MERGED = {"1": ("merged", 51)}


def plant(home, files):
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
        (home / name).chmod(0o755)


def test_private_files_are_closed_though_nothing_names_them(sealed, home, monkeypatch):
    private = [
        ".pgpass",
        "Documents/tax.txt",
        "code/other/.env",
        ".cache/browser/cookies",
        ".local/share/keyrings/a",
    ]
    private += [".tool/login.json", ".cargo/credentials.toml", "code/tool/notes.txt"]
    plant(home, {name: f"PRIVATE {name}" for name in private})
    plant(home, {".config/pip/pip.conf": "index-url = https://me:PRIVATE@example.invalid/simple"})
    programs = [".tool/bin/a", ".local/bin/b", ".cargo/bin/c", "code/tool/bin/d"]
    plant(home, dict.fromkeys(programs, "#!/bin/sh\necho ran"))
    folders = [f"{home}/{name}/bin" for name in (".tool", ".local", ".cargo", "code/tool")]
    monkeypatch.setenv("PATH", ":".join([*folders, str(home), os.environ["PATH"]]))
    names = " ".join([*private, ".config/pip/pip.conf"])

    command = f"{{ cd ~; cat {names}; cd {home}; cat {names}; }} 2> /dev/null; a; b; c; d"

    assert as_agent(sealed(home / "code/repo"), command).split() == ["ran"] * 4


def test_a_toolchain_is_found_through_links_interpreters_and_its_environment(
    sealed, home, monkeypatch
):
    subprocess.run(
        [BIN / "python", "-m", "venv", "--without-pip", home / "apps/tool-2"], check=True
    )
    (home / "apps/tool").symlink_to("tool-2")
    (next(home.glob("apps/tool-2/lib/*/site-packages")) / "helper.py").write_text("VALUE = 50")
    script = f"#!{home}/apps/tool/bin/python\nimport helper\nprint('score:', helper.VALUE)"
    wrapper = '#!/bin/sh\n. "$(dirname "$(readlink -f "$0")")/../lib/run"'
    plant(home, {"scripts/score": script, "sdk/bin/wrapper": wrapper, "sdk/lib/run": "score"})
    (home / "bin").mkdir()
    (home / "bin/wrapper").symlink_to("../sdk/bin/wrapper")
    monkeypatch.setenv("PATH", f"{home}/bin:{home}/scripts:{os.environ['PATH']}")
    project = sealed(home / "repo", {"eval.sh": "wrapper"})
    assert baseline_score(project) == 50
    assert as_agent(project, "wrapper") == "score: 50"


# Ways to look at data, each with the folder in the home that it looks into.
LOOKS = {
    "cat ~/globbed/*.txt": "globbed",
    "cat {home}/absolute/*.txt": "absolute",
    "[ ! -e ~/optional/a.txt ] || cat ~/optional/*.txt": "optional",
    "cat ../near/*.txt": "code/near",
    "cat ~/.cache/prepared/*.txt": ".cache/prepared",
}


def test_a_baseline_never_scores_on_data_that_was_withheld(sealed, home):
    plant(home, {f"{folder}/a.txt": "7\n" for folder in LOOKS.values()})
    looks = "; ".join(LOOKS).format(home=home)
    script = f"echo score: $({{ {looks}; }} 2> /dev/null | wc -l)"
    project = sealed(home / "code/repo", {"eval.sh": script})
    with pytest.raises(UsageError) as refusal:
        baseline_score(project)
    for folder in LOOKS.values():
        assert refusal.match(f"looked into {home / folder}, .*sandbox.readable")

    folders = [f"~/{folder}" for folder in LOOKS.values()]
    assert baseline_score(project, sandbox={"readable": folders}) == len(LOOKS)
    assert baseline_score(project, sandbox={"readable": [], "deny": folders}) == 0


def test_a_failed_baseline_is_told_of_the_withheld_file_that_it_names(sealed, home, tmp_path):
    plant(home, {".aws/config": "50", ".aws/credentials": "PRIVATE"})
    script = "set -e; value=$(cat ~/.aws/config); echo score: $value"
    project = sealed(tmp_path, {"eval.sh": script})
    with pytest.raises(UsageError, match=f"withholds {home}/.aws/config. .*sandbox.readable"):
        baseline_score(project)
    assert baseline_score(project, sandbox={"readable": ["~/.aws/config"]}) == 50
    assert "PRIVATE" not in as_agent(project, "cat ~/.aws/credentials")


def test_a_failed_baseline_is_told_of_the_withheld_variables(sealed, tmp_path, monkeypatch):
    monkeypatch.setenv("TRACKER_API_KEY", "0123456789abcdef0123")
    project = sealed(tmp_path, {"eval.sh": f'[ -n "$TRACKER_API_KEY" ] || exit 1\n{EVAL}'})
    with pytest.raises(UsageError, match=r"TRACKER_API_KEY.*task\.env"):
        baseline_score(project)
    assert baseline_score(project, task={"env": ["TRACKER_API_KEY"]}) == 50


def test_a_pytest_ini_above_the_repository_is_named_with_a_cure_that_works(sealed, home):
    settings = "[pytest]\n"
    plant(home, {"code/pytest.ini": settings, "code/other/notes.txt": "PRIVATE"})
    run_tests = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {BIN}/python -m pytest -q tests"
    files = {"tests/test_it.py": "def test_it(): pass", "eval.sh": f"set -e; {run_tests}\n{EVAL}"}
    project = sealed(home / "code/repo", files)
    with pytest.raises(UsageError, match=f"starts from {home}/code/pytest.ini .*Commit a copy"):
        baseline_score(project)

    project.write({"pytest.ini": settings})
    project.git("add", "pytest.ini")
    project.git("commit", "-qm", "Copy pytest's settings")
    assert baseline_score(project) == 50


def test_a_tool_may_fill_a_cache_that_is_not_known(sealed, home, tmp_path):
    plant(home, {".cache/some-tool/old": "PRIVATE"})
    script = f"""set -e; folder=~/.cache/some-tool
mkdir -p $folder; touch $folder/new; [ ! -e $folder/old ]
{EVAL}"""
    assert outcomes(sealed(tmp_path, {"eval.sh": script}, task=DEV_ONLY).run(WIN)) == MERGED
    assert not (home / ".cache/some-tool/new").exists()


def test_inputs_reach_the_home_folder_through_the_users_links(sealed, home):
    plant(home, {"sets/raw/a": "20\n", "sets/more/b": "30\n", "sets/held-out/c": "100\n"})
    script = """held_out=$(cat data/test/c 2> /dev/null || echo 0)
echo score: $(($(cat data/raw/a) + $(cat more/b) + held_out))"""
    files = {"eval.sh": script, ".gitignore": "data\nmore\narbor.yaml\n"}
    project = sealed(home / "repo", files, {"data/notes": ""})
    links = {"data/raw": "sets/raw", "more": "sets/more", "data/test": "sets/held-out"}
    for link, target in links.items():
        (project.path / link).symlink_to(home / target)
    root = project.run(task={"hidden": ["data/test"]}).root
    assert (root.dev, root.test) == (50, 150)


def test_a_link_planted_in_the_private_home_makes_nothing_outside(sealed, home, tmp_path):
    plant(home, {".local/lib/a": ""})
    outside = tmp_path / "outside"
    outside.mkdir()
    plant_link = f"mv ~/.local ~/moved; rm -rf ~/.local; ln -s /oldroot{outside} ~/.local; true"
    sealed(tmp_path / "repo").run("true", task=DEV_ONLY | {"setup": plant_link})
    assert not list(outside.iterdir())
