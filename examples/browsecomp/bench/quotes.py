"""Keeps questions out of git: finds them in the agent's files and, as a script, cuts them out."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

import settings

RUN = 10  # this many words of a question in a row are a quotation
WORD = re.compile(r"\w+")


def runs(words: list[str]) -> list[tuple[str, ...]]:
    return [tuple(words[start : start + RUN]) for start in range(len(words) - RUN + 1)]


def read_questions(split: str) -> dict[str, str]:
    questions: dict[str, str] = json.loads((settings.DATA / split / "questions.json").read_bytes())
    return questions


def quoted_words(questions: Iterable[str]) -> dict[Path, list[re.Match[str]]]:
    """Return the words that quote a question, for each file that could be committed."""
    known = set()
    for question in questions:
        known.update(runs([word.lower() for word in WORD.findall(question)]))
    agent = settings.ROOT / "agent"
    quotations = {}
    for path in [settings.ROOT / "params.yaml", *agent.rglob("*.py"), *agent.rglob("*.md")]:
        if not path.is_file() or path.is_symlink():
            continue
        words = list(WORD.finditer(path.read_text(encoding="utf-8", errors="replace")))
        positions: set[int] = set()
        for start, run in enumerate(runs([word[0].lower() for word in words])):
            if run in known:
                positions.update(range(start, start + RUN))
        if positions:
            quotations[path] = [words[position] for position in sorted(positions)]
    return quotations


def main() -> None:
    for path, words in quoted_words(read_questions("dev").values()).items():
        text = list(words[0].string)
        for word in words:
            text[word.start() : word.end()] = "x" * len(word[0])
        path.write_text("".join(text), encoding="utf-8")
        print(f"Blanked a quoted question in {path.relative_to(settings.ROOT)}.")


if __name__ == "__main__":
    main()
