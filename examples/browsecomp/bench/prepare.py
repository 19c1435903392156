"""Says what is missing before a study, writes the splits under data/, and estimates the calls."""

import json
import math
import os
import sys
from importlib.util import find_spec

import dataset
import llm
import settings
import stand_in
import yaml
from web import Corpus, Web, WebError, chosen_backend


def check_model() -> None:
    model = llm.study_setting("MODEL")
    if not model:
        sys.exit(
            "The search agent needs a model and its API key. "
            "Run `arbor setup`, or pass llm.model=NAME."
        )
    if not llm.study_setting("BASE_URL") and (missing := llm.missing_keys(model)):
        sys.exit(f"{model} has no API key. Export {' and '.join(missing)}, or run `arbor setup`.")


def check_backend(backend: str) -> None:
    if backend not in ("ddgs", "brave", "searxng", "local"):
        sys.exit(
            "task.vars.BROWSECOMP_SEARCH must be auto, ddgs, brave, searxng or local, "
            f"not {backend!r}."
        )
    if backend == "brave" and not os.environ.get("BRAVE_API_KEY"):
        sys.exit(
            "Brave search needs BRAVE_API_KEY. Export it, or pass task.vars.BROWSECOMP_SEARCH=ddgs."
        )
    if backend == "searxng" and not settings.text("SEARCH_URL"):
        sys.exit(
            "SearXNG needs task.vars.BROWSECOMP_SEARCH_URL, as in http://localhost:8080/search."
        )
    if backend in ("ddgs", "local") and settings.text("SEARCH_URL"):
        sys.exit(
            "task.vars.BROWSECOMP_SEARCH_URL needs task.vars.BROWSECOMP_SEARCH=searxng or brave."
        )
    if backend != "local" and settings.text("CORPUS"):
        sys.exit("task.vars.BROWSECOMP_CORPUS needs task.vars.BROWSECOMP_SEARCH=local.")
    if backend == "ddgs" and not find_spec("ddgs"):
        sys.exit("Keyless search needs the ddgs package: pip install ddgs.")


def write_corpus() -> None:
    if not settings.text("CORPUS"):
        dataset.save(settings.DATA / "corpus.jsonl", stand_in.build()[1].encode())
        return
    try:
        lines = dataset.read_local("CORPUS").decode("utf-8-sig")
        if not Corpus(lines).pages:
            raise ValueError("it is empty")
    except (ValueError, KeyError, TypeError) as error:
        sys.exit(
            f"{settings.text('CORPUS')} must hold one JSON object a line, "
            f"with url, title and text: {error!r}."
        )
    dataset.save(settings.DATA / "corpus.jsonl", lines.encode())


def try_search(backend: str) -> None:
    try:
        Web().search("lighthouse", 1)
    except WebError as error:
        sys.exit(
            f"A trial search failed: {error}. Check the key or task.vars.BROWSECOMP_SEARCH_URL, "
            f"or set task.vars.BROWSECOMP_SEARCH to another back end than {backend}."
        )


def estimate(dev: int, test: int) -> str:
    steps = yaml.safe_load((settings.ROOT / "params.yaml").read_text(encoding="utf-8"))["max_steps"]
    calls = min(steps, settings.number("MAX_CALLS")) + 1  # and the judge
    cycles = int(os.environ.get("ARBOR_MAX_CYCLES", 1))
    repeats = int(os.environ.get("ARBOR_MAX_REPEATS", 1))
    # Each experiment runs dev about twice, as its executor tries it first. About one in three
    # reaches the gate.
    on_dev = (1 + 2 * cycles) * dev * calls
    on_test = (1 + math.ceil(cycles / 3)) * test * calls
    total = f"{on_dev + on_test:,}"
    if repeats > 1:
        total += f" to {on_dev + on_test * repeats:,}"
    return (
        f"Expect roughly {total} model calls for {cycles} experiments, at {calls} a question. "
        "They count against budget.cost if the model has a price, and not against budget.tokens."
    )


def main() -> None:
    source = settings.text("DATA")
    backend = chosen_backend()
    dev = settings.number("DEV_SIZE")
    test = settings.number("TEST_SIZE")
    seed = settings.number("SPLIT_SEED", 0)
    settings.number("CONCURRENCY")
    check_backend(backend)
    check_model()
    offline = source == settings.STAND_IN
    examples = dataset.parse(stand_in.build()[0], source) if offline else dataset.load(source)
    (settings.DATA / "source").mkdir(parents=True, exist_ok=True)
    for name, chosen in dataset.split(examples, dev, test, seed).items():
        for field in ("question", "answer"):
            by_id = {example.id: getattr(example, field) for example in chosen}
            path = settings.DATA / name / f"{field}s.json"
            dataset.save(path, json.dumps(by_id, indent=1).encode())
    if backend == "local":
        write_corpus()
    else:
        try_search(backend)
    origin = "a model-written stand-in, not BrowseComp" if offline else source
    print(f"{dev} dev and {test} held-out questions from {origin}. Search: {backend}.")
    print(estimate(dev, test))


if __name__ == "__main__":
    main()
