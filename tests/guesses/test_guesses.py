"""What each guess makes of typical names and command lines."""

import subprocess
import sys

import pytest

from arbor.guesses import file_kinds, held_out, training
from arbor.guesses.commands import scripts, words
from arbor.guesses.eval_command import eval_command
from arbor.guesses.evaluator import find_evaluator
from arbor.guesses.provider import local_url, provider_prefix
from arbor.guesses.seeds import changes_only_seeds
from arbor.guesses.speed import fixtures
from arbor.guesses.split_keys import split_keys, usual_params_files
from arbor.lab.repo.paths import CODE, Patterns

LIST_IMPORTS = """
import importlib, pkgutil, sys
before = set(sys.modules)
import arbor.guesses
for module in pkgutil.iter_modules(arbor.guesses.__path__, "arbor.guesses."):
    importlib.import_module(module.name)
print(*set(sys.modules) - before)
"""


def test_the_guesses_import_only_the_standard_library_and_start_no_process():
    modules = subprocess.check_output([sys.executable, "-c", LIST_IMPORTS], text=True).split()
    assert "arbor.guesses.evaluator" in modules
    others = {name.partition(".")[0] for name in modules if not name.startswith("arbor.")}
    assert others - sys.stdlib_module_names == {"arbor"}
    assert all(name.startswith("arbor.guesses") for name in modules if name.startswith("arbor."))
    assert "subprocess" not in others


@pytest.mark.parametrize(
    ("before", "after", "is_only_a_seed"),
    [
        ("SEED = 1", "SEED = 2", True),
        ("seed: 1\nlr: 0.1", "# luckier\nseed: 27  # tried 30\n\nlr: 0.1", True),
        ("Forest(n=9, random_state=0)", "Forest(n=9, random_state=7)", True),
        ("torch.manual_seed(1337)", "torch.manual_seed(3407)", True),
        ("rng = np.random.default_rng(0)", "rng = np.random.default_rng(1)", True),
        ('add("--seed", type=int, default=1)', 'add("--seed", type=int, default=2)', True),
        ('{"initSeed": 1}', '{"initSeed": 2}', True),
        ("train --seed 1 --epochs 3", "train --seed 2 --epochs 3", True),
        ("train --seed 1 --epochs 3", "train --seed 1 --epochs 4", False),
        ("seed = 1\nlr = 0.1", "seed = 2\nlr = 0.2", False),
        ("fit(seed=1, 5)", "fit(seed=1, 6)", False),
        ("n_seeds = 3", "n_seeds = 5", False),
        ("seed = 1", "seed = int(os.environ['ARBOR_SEED'])", False),
        ("seed = 1", "seed = 1  # a comment", False),
        ("x = np.random.rand(3)", "x = np.random.rand(4)", False),
    ],
)
def test_a_change_of_nothing_but_a_seed_is_told_from_other_edits(before, after, is_only_a_seed):
    assert changes_only_seeds([("model.py", before, after)]) == is_only_a_seed


def test_a_seed_may_have_a_file_of_its_own_and_another_edit_may_be_in_any_file():
    seed = ("conf/seed.txt", "1\n", "2\n")
    assert changes_only_seeds([seed])
    assert not changes_only_seeds([seed, ("depth.txt", "1\n", "2\n")])


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("a 'b c'&&d", ["a", "b c", "&&", "d"]),
        ("a\nb", ["a", ";", "b"]),
        ("echo 'open quote", ["echo", "'open", "quote"]),
    ],
)
def test_a_command_splits_as_in_the_shell(command, expected):
    assert words(command) == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("bash $PWD/eval.sh dev", ["eval.sh"]),
        ("python run.py solution.py", ["run.py"]),
        ("python run.py && python solution.py", ["run.py", "solution.py"]),
        ("cd sub && ./run.py", ["sub/run.py"]),
        ("PYTHONPATH=src python -m tool", ["src/tool/__main__.py"]),
        ("make test", ["Makefile"]),
        ("python missing.py", []),
        ("wc -l Makefile", []),
        ("python run.py -c Makefile", ["run.py"]),
        ("gcc -c Makefile", []),
        ("bash -e -c 'sh eval.sh'", ["eval.sh"]),
        ("$SHELL -c 'sh eval.sh'", ["eval.sh"]),
        ("mypyc solution.py && python run.py", ["run.py"]),
    ],
)
def test_each_part_of_a_command_runs_its_first_script(command, expected):
    files = {"eval.sh", "run.py", "solution.py", "sub/run.py", "src/tool/__main__.py", "Makefile"}
    assert list(scripts(command, files)) == expected


def evaluator_of(command, texts):
    return find_evaluator([f"cd /; {command}"], set(texts), ["."], lambda at: texts[at].encode())


@pytest.mark.parametrize(
    ("command", "text", "expected"),
    [
        ("python run.py", "import model, metrics", ["run.py", "metrics.py"]),
        ("python run.py", "from metrics import f1", ["run.py", "metrics.py"]),
        ("python run.py", "import metrics (", ["run.py"]),
        ("sh run.sh", "python model.py\npython score.py", ["run.sh", "score.py"]),
        ("sh run.sh", "# python score.py", ["run.sh"]),
    ],
)
def test_only_helpers_that_are_named_like_scorers_belong_to_the_evaluator(command, text, expected):
    texts = {"run.py": text, "run.sh": text, "model.py": "", "metrics.py": "", "score.py": ""}
    assert evaluator_of(command, texts).scripts == expected


def test_a_committed_program_is_no_script_if_the_evaluation_builds_it():
    texts = {"Makefile": "solver: main.c\n", "solver": "\x7fELF\0", "checker": "\x7fELF\0"}
    assert evaluator_of("make && ./solver | ./checker", texts).scripts == ["Makefile", "checker"]
    assert evaluator_of("cc -o solver main.c && ./solver", texts).scripts == []


@pytest.mark.parametrize(
    ("command", "text", "pattern"),
    [
        ("python -m pytest -q", "", "conftest.py"),
        ("npm run test", "", "*.spec.*"),
        ("go test ./...", "", "*_test.go"),
        ("cargo bench", "", "benches/"),
        ("python run.py", "subprocess.run(['pytest'])", "conftest.py"),
        ("python run.py", "print('pytest')", None),
        ("pip install pytest", "", None),
    ],
)
def test_tests_belong_to_the_evaluator_if_it_starts_their_runner(command, text, pattern):
    evaluator = evaluator_of(command, {"run.py": text, "pyproject.toml": ""})
    if pattern:
        assert pattern in evaluator.tests
        assert evaluator.keys == [("pyproject.toml", "tool.pytest")]
    else:
        assert evaluator.tests == evaluator.keys == []


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"cut.split": "0.2", "cut.seed": "1", "fit.seed": "2"}, ["cut.split", "cut.seed"]),
        ({"a.test_size": "0.1", "a.random_state": "0"}, ["a.test_size", "a.random_state"]),
        ({"split": "'validation'"}, ["split"]),
        ({"tree.split": "'gini'", "tree.seed": "1"}, []),
        ({"tree.min_samples_split": "2", "batch_size": "8"}, []),
        (
            {"get.train_dates_range": "'1-28'", "get.test_dates_range": "'29-59'", "get.n": "1"},
            ["get.test_dates_range", "get.train_dates_range"],
        ),
        ({"test.start": "2020", "evalSamples": "50"}, ["test.start", "evalSamples"]),
        ({"data.val_subjects": "[1, 2]", "n_folds": "5"}, ["data.val_subjects", "n_folds"]),
        ({"val_batch_size": "8", "eval_interval": "5", "test_time_augmentation": "1"}, []),
    ],
)
def test_keys_that_choose_the_split_come_with_their_seeds(values, expected):
    assert split_keys(values) == expected


def test_parameters_are_looked_for_in_params_and_config():
    assert usual_params_files([".yaml"]) == ["params.yaml", "config.yaml"]


@pytest.mark.parametrize(
    ("guess", "matching", "other"),
    [
        (file_kinds.code, "a.py src/b.cu c.ipynb", "a.yaml Makefile"),
        (file_kinds.prose, "README docs/a.md LICENCE.txt", "prompt.txt"),
        (file_kinds.housekeeping, ".gitignore uv.lock README.md", "model.py params.yaml"),
        (file_kinds.data, "data/a.yaml b.csv c.npz", "config.json"),
        (file_kinds.tool_caches, "a/__pycache__/ .idea/ nohup.out", "cache/"),
        (file_kinds.by_products, "wandb/ a/train.log slurm-7.out", "runs/ outputs/"),
        (file_kinds.logs, "wandb/ runs/ job.err", "outputs/ model.pt"),
        (file_kinds.results, "logs/ outputs/ best.pt preds.csv", "data/vocab.pkl train.csv"),
        (held_out.possibly_held_out, "data/a.py held_out.md gold.yaml", "eval.py readme.md"),
        (held_out.readable_documents, "readme makefile a/b.toml", "a.json notes.txt"),
        (held_out.possibly_test_cases, "tests/cases.yaml final.md", "params.yaml"),
    ],
)
def test_a_files_kind_goes_by_its_name(guess, matching, other):
    patterns = Patterns(guess())
    names = [*matching.split(), *other.split()]
    assert [name for name in names if name in patterns] == matching.split()


def test_the_next_run_may_number_its_files_differently():
    assert file_kinds.written_again(["/run12/epoch3.pt", "/a.csv"]) == ["/run*/epoch*.pt", "/a.csv"]


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("train.csv", None),
        ("train_labels.csv", None),
        ("dev.csv", None),
        ("dev_labels.csv", "answers"),
        ("test.csv", "hidden"),
        ("final", "hidden"),
        ("final_labels.csv", "labels"),
    ],
)
def test_a_benchmarks_data_file_is_closed_by_its_name(name, setting):
    assert held_out.access_setting(name) == setting


@pytest.mark.parametrize(
    ("script", "text", "expected"),
    [
        ("src/train_gpt.py", "", True),
        ("run.py", "model.fit(x, y)", True),
        ("run.py", "loss.backward()", True),
        ("run.py", "Trainer.train()", True),
        ("run.py", "model.train(False)", False),
        ("train/eval.py", "model.predict(x)", False),
    ],
)
def test_a_script_trains_by_its_name_or_its_calls(script, text, expected):
    assert training.trains(script, text) is expected


@pytest.mark.parametrize(
    ("path", "expected"),
    [("params.yaml", True), ("conf/a.yaml", True), ("net-2.json", True), ("other.yaml", False)],
)
def test_a_script_takes_settings_from_what_it_names(path, expected):
    names = training.names_in(["python train.py net-2.json", "load(f'conf/{name}.yaml')"])
    assert training.may_hold_settings(path, names) is expected


@pytest.mark.parametrize(
    ("split", "texts", "command"),
    [
        ("dev", {}, None),
        ("dev", {"run_eval.py": "", "eval.sh": ""}, "bash eval.sh dev"),
        ("test", {"eval.sh": "dev only"}, None),
        ("test", {"eval.sh": "", "run_eval.py": "test"}, "python run_eval.py --split test"),
    ],
)
def test_a_usual_script_gives_the_command_for_the_splits_that_it_names(split, texts, command):
    assert eval_command(split, texts) == command


@pytest.mark.parametrize(
    ("run", "test", "inputs", "expected"),
    [
        ("python tool.py ./in.txt", "", [], ["in.txt"]),
        ("python tool.py {input}", "", ["in.txt", "/outside.txt"], ["in.txt"]),
        ("python tool.py", "python check.py", [], ["check.py"]),
        ("python tool.py", "python tool.py --self-test", [], []),
        ("python bench.py tool.py", "", [], ["bench.py"]),
    ],
)
def test_what_defines_the_timed_work_is_a_fixture(run, test, inputs, expected):
    files = {"tool.py", "bench.py", "check.py", "in.txt"}
    assert fixtures(run, test, inputs, files, CODE) == expected


@pytest.mark.parametrize(
    ("model", "base_url", "prefix"),
    [
        ("claude-x", None, "anthropic/"),
        ("claude-x", "http://localhost:1", "anthropic/"),
        ("qwen", "http://localhost:1", "openai/"),
        ("gpt-x", None, ""),
    ],
)
def test_a_provider_goes_by_the_model_and_then_by_its_server(model, base_url, prefix):
    assert provider_prefix(model, base_url) == prefix


@pytest.mark.parametrize(
    ("model", "url"), [("ollama_chat/qwen", "http://localhost:11434"), ("openai/gpt-x", "")]
)
def test_only_a_local_server_has_a_usual_url(model, url):
    assert local_url(model) == url
