"""Guesses the commands that score a repository, from the scripts that it has."""

from collections.abc import Mapping

# The command for each script, which takes the split. The first that suits is taken.
USUAL_SCRIPTS = {"eval.sh": "bash eval.sh {}", "run_eval.py": "python run_eval.py --split {}"}


def eval_command(split: str, texts: Mapping[str, str]) -> str | None:
    """Guess the command that scores a split, from the text of those `USUAL_SCRIPTS` that exist.

    For any split but dev, the script must name it. `task.eval.dev` and `task.eval.test` override
    the guess.
    """
    for script, command in USUAL_SCRIPTS.items():
        if script in texts and (split == "dev" or split in texts[script]):
            return command.format(split)
    return None
