"""Judges the replies in out/ and prints the accuracy: `python bench/score.py SPLIT`.

It never prints an answer.
"""

import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

import settings
from llm import Model, load_litellm
from quotes import read_questions

PROMPT = Path(__file__).with_name("judge.md").read_text(encoding="utf-8")


def exact_answer(reply: str) -> str:
    """What follows the last `Exact Answer:`, or else the reply's end."""
    found = re.findall(r"exact answer[*_ ]{0,4}:[*_\s]*(.*)", reply, re.IGNORECASE)
    return str(found[-1].strip("*_ \r") if found else reply.strip())[-1000:]


def verdict(judgement: str) -> bool | None:
    """The last `correct: yes|no`, in any capitals, bold or not."""
    found = re.findall(
        r"(?<![a-z])correct[*_`\" ]{0,4}:[*_`\"'\s]*(yes|no)(?![a-z])", judgement.lower()
    )
    return found[-1] == "yes" if found else None


def judge(model: Model, question: str, reference: str, given: str) -> bool | None:
    case = json.dumps(
        {"question": question, "reference": reference, "given": given}, ensure_ascii=False
    )
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": case}]
    right = None
    while right is None and model.calls < model.max_calls:
        right = verdict(model.chat(messages).get("content", ""))
    return right


def main(split: str) -> None:
    questions = read_questions(split)
    answers = json.loads((settings.DATA / split / "answers.json").read_bytes())
    try:
        records = {
            id: json.loads((settings.OUT / split / f"{id}.json").read_bytes()) for id in questions
        }
    except FileNotFoundError as missing:
        sys.exit(f"{missing.filename} is missing. Run `python bench/run.py {split}` first.")

    given = {id: exact_answer(record["reply"]) for id, record in records.items()}
    right = {id: given[id].casefold() == answers[id].strip().casefold() for id in questions}
    in_doubt = [id for id in questions if given[id] and not right[id]]
    if in_doubt:
        load_litellm()
    unjudged = 0
    judges = {id: Model(settings.text("JUDGE_MODEL"), max_calls=2) for id in in_doubt}
    with ThreadPoolExecutor(settings.number("CONCURRENCY")) as pool:
        jobs = {
            id: pool.submit(judge, judges[id], questions[id], answers[id], given[id])
            for id in in_doubt
        }
        for id, job in jobs.items():
            error = job.exception()
            if not error and job.result() is not None:
                right[id] = bool(job.result())
                continue
            unjudged += 1
            if unjudged > settings.tolerated_errors(len(questions)):
                pool.shutdown(cancel_futures=True)
                # An error's message could quote the answer.
                cause = type(error).__name__ if error else "no `correct:` line"
                sys.exit(
                    f"No score: the judge failed {unjudged} times ({cause}). "
                    "Check BROWSECOMP_JUDGE_MODEL."
                )

    agent_cost = sum(record["dollars"] for record in records.values())
    judge_cost = sum(model.dollars for model in judges.values())
    report = {
        "accuracy": fmean(right.values()),
        "unanswered": sum(not text for text in given.values()),
        "unjudged": unjudged,
        "calls_per_question": fmean(record["calls"] for record in records.values()),
        "tokens_per_question": fmean(record["tokens"] for record in records.values()),
        "cost": agent_cost + judge_cost,
        "per_example": {id: int(is_right) for id, is_right in right.items()},
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main(sys.argv[1])
