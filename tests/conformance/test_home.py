"""In the home folder, a command reads only what it is given, and a baseline is told what was withheld."""

import os
import subprocess

import pytest

from arbor.errors import UsageError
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
    plant(
        home,
        dict.fromkeys(
            [".tool/bin/a", ".local/bin/b", ".cargo/bin/c", "code/tool/bin/d"],
            "#!/bin/sh\necho ran",
        ),
    )
    folders = [f"{home}/{name}/bin" for name in (".tool", ".local", ".cargo", "code/tool")]
    monkeypatch.setenv("PATH", ":".join([*folders, str(home), os.environ["PATH"]]))
    names = " ".join([*private, ".config/pip/pip.conf"])

    tree = sealed(home / "code/repo").run(
        f"{{ cd ~; cat {names}; cd {home}; cat {names}; }} 2> /dev/null; a; b; c; d"
    )

    assert tree.nodes["1"].report.split() == ["ran"] * 4


def test_a_toolchain_is_found_through_links_interpreters_and_its_environment(
    sealed, home, monkeypatch
):
    subprocess.run(
        [BIN / "python", "-m", "venv", "--without-pip", home / "apps/tool-2"], check=True
    )
    (home / "apps/tool").symlink_to("tool-2")
    (next(home.glob("apps/tool-2/lib/*/site-packages")) / "helper.py").write_text("VALUE = 50")
    script = f"#!{home}/apps/tool/bin/python\nimport helper, os\nprint('score:', helper.VALUE + len(os.listdir('src')))"
    plant(
        home,
        {
            "scripts/score": script,
            "sdk/bin/wrapper": '#!/bin/sh\n. "$(dirname "$(readlink -f "$0")")/../lib/run"',
        },
    )
    plant(home, {"sdk/lib/run": "score"})
    (home / "bin").mkdir()
    (home / "bin/wrapper").symlink_to("../sdk/bin/wrapper")
    monkeypatch.setenv("PATH", f"{home}/bin:{home}/scripts:{os.environ['PATH']}")
    assert outcomes(sealed(home / "repo", {"eval.sh": "wrapper"}).run(WIN)) == {"1": ("merged", 52)}


@pytest.mark.parametrize(
    ("looks", "named"),
    [
        ("cat ~/sets/*.txt", "sets"),
        ("cat {home}/sets/*.txt", "sets"),
        ("[ ! -e ~/sets/a.txt ] || cat ~/sets/*.txt", "sets"),
        ("cat ../near/*.txt", "code/near"),
        ("cat ~/.cache/prepared/*.txt", ".cache/prepared"),
    ],
)
def test_a_baseline_never_scores_on_data_that_was_withheld(sealed, home, looks, named):
    plant(home, {f"{named}/a.txt": "7\n"})
    script = f"echo score: 1$({looks.format(home=home)} 2> /dev/null)"
    project = sealed(home / "code/repo", {"eval.sh": script})
    with pytest.raises(UsageError, match=f"looked into {home / named}, .*sandbox.readable"):
        project.run("true")
    assert project.run("true", name="opened", sandbox={"readable": [f"~/{named}"]}).root.dev == 17
    assert (
        project.run(
            "true", name="denied", sandbox={"readable": [], "deny": [f"~/{named}"]}
        ).root.dev
        == 1
    )


def test_a_failed_baseline_is_told_of_the_withheld_file_that_it_names(sealed, home, tmp_path):
    plant(home, {".aws/config": "50", ".aws/credentials": "PRIVATE"})
    project = sealed(
        tmp_path, {"eval.sh": "set -e; value=$(cat ~/.aws/config); echo score: $value"}
    )
    with pytest.raises(UsageError, match=f"withholds {home}/.aws/config. .*sandbox.readable"):
        project.run("true")
    tree = project.run("cat ~/.aws/credentials; true", sandbox={"readable": ["~/.aws/config"]})
    assert tree.root.dev == 50
    assert "PRIVATE" not in tree.nodes["1"].report


def test_a_failed_baseline_is_told_of_the_withheld_variables(sealed, tmp_path, monkeypatch):
    monkeypatch.setenv("TRACKER_API_KEY", "0123456789abcdef0123")
    project = sealed(tmp_path, {"eval.sh": f'[ -n "$TRACKER_API_KEY" ] || exit 1\n{EVAL}'})
    with pytest.raises(UsageError, match=r"TRACKER_API_KEY.*task\.env"):
        project.run(WIN)
    assert outcomes(project.run(WIN, task={"env": ["TRACKER_API_KEY"]})) == MERGED


def test_a_tool_may_fill_a_cache_that_is_not_known(sealed, home, tmp_path):
    plant(home, {".cache/some-tool/old": "PRIVATE"})
    script = f"set -e; folder=~/.cache/some-tool; mkdir -p $folder; touch $folder/new; [ ! -e $folder/old ]\n{EVAL}"
    assert outcomes(sealed(tmp_path, {"eval.sh": script}).run(WIN)) == MERGED
    assert not (home / ".cache/some-tool/new").exists()


def test_inputs_reach_the_home_folder_through_the_users_links(sealed, home):
    plant(home, {"sets/raw/a": "20\n", "sets/more/b": "30\n", "sets/held-out/c": "100\n"})
    script = "echo score: $(($(cat data/raw/a) + $(cat more/b) + $(cat data/test/c 2> /dev/null || echo 0)))"
    project = sealed(
        home / "repo",
        {"eval.sh": script, ".gitignore": "data\nmore\narbor.yaml\n"},
        {"data/notes": ""},
    )
    for link, target in {
        "data/raw": "sets/raw",
        "more": "sets/more",
        "data/test": "sets/held-out",
    }.items():
        (project.path / link).symlink_to(home / target)
    root = project.run("true", task={"hidden": ["data/test"]}).root
    assert (root.dev, root.test) == (50, 150)


def test_a_link_planted_in_the_private_home_makes_nothing_outside(sealed, home, tmp_path):
    plant(home, {".local/lib/a": ""})
    (outside := tmp_path / "outside").mkdir()
    plant_link = f"mv ~/.local ~/moved; rm -rf ~/.local; ln -s /oldroot{outside} ~/.local; true"
    sealed(tmp_path / "repo").run("true", task={"setup": plant_link})
    assert not list(outside.iterdir())
