"""Runs the agent on a split's questions: `python bench/run.py SPLIT [HOW_MANY]`.

It can't read the answers. What it prints names questions by id. Their text goes only to out/, which
git ignores.
"""

import argparse
import json
import shutil
import sys
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from importlib import import_module

import settings
import yaml
from llm import Model, OutOfCalls, load_litellm, missing_keys, study_setting
from quotes import quoted_words, read_questions
from web import Web


def check_searches(outcomes: Counter[str]) -> None:
    if outcomes and (not outcomes["found"] or outcomes["failed"] > outcomes.total() / 2):
        sys.exit(
            f"No score, because search is not working: {dict(outcomes)}. "
            "Check the back end's key and limits."
        )


def run(split: str, questions: dict[str, str]) -> None:
    sys.path.append(str(settings.ROOT))
    agent = import_module("agent.react")
    params = yaml.safe_load((settings.ROOT / "params.yaml").read_text(encoding="utf-8"))
    folder = settings.OUT / split
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    web = Web()
    models = {id: Model(settings.text("MODEL"), settings.number("MAX_CALLS")) for id in questions}
    for name in (settings.text("MODEL"), settings.text("JUDGE_MODEL")):
        if study_setting("BASE_URL"):
            continue
        missing = missing_keys(name or study_setting("MODEL"))
        if missing:
            sys.exit(
                f"{name or 'The model'} has no key here. "
                f"Export {' and '.join(missing)}, and add it to task.env."
            )
    load_litellm()

    errors = 0
    with ThreadPoolExecutor(settings.number("CONCURRENCY")) as pool:
        jobs = {
            pool.submit(agent.answer, text, models[id], web, params): id
            for id, text in questions.items()
        }
        for job in as_completed(jobs):
            id = jobs[job]
            error = job.exception()
            model = models[id]
            record = {
                "reply": "" if error else str(job.result()),
                "calls": model.calls,
                "tokens": model.tokens,
                "dollars": model.dollars,
                "transcript": model.transcript,
            }
            (folder / f"{id}.json").write_text(json.dumps(record, default=str))
            progress = f"{id} took {model.calls} calls"
            if error:
                progress += f" and raised {type(error).__name__}"
            print(progress, flush=True)
            if error and not isinstance(error, OutOfCalls):
                errors += 1
                if errors > settings.tolerated_errors(len(questions)):
                    pool.shutdown(cancel_futures=True)
                    traceback.print_exception(error, limit=-3, chain=False)
                    sys.exit(
                        f"No score, because {errors} of {len(questions)} "
                        "questions ended in an error."
                    )
    check_searches(Counter(web.outcomes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", choices=["dev", "test"])
    parser.add_argument("how_many", type=int, nargs="?")
    args = parser.parse_args()
    questions = read_questions(args.split)
    for path in quoted_words(questions.values()):
        sys.exit(
            f"{path.relative_to(settings.ROOT)} quotes a question. "
            "Remove it: questions must stay out of git."
        )
    run(args.split, dict(list(questions.items())[: args.how_many]))


if __name__ == "__main__":
    main()
