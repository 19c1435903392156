"""Finds the earlier studies that bear on a new one, by the first line of each journal alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from glob import glob
from pathlib import Path
from typing import Literal

from arbor.config.schema.task import Metric
from arbor.errors import ArborError
from arbor.tree import SESSIONS, Session, Tree
from arbor.tree.session import PASSING

_SIMILAR = 0.3  # the cosine from which two goals count as alike
_LONGEST_COMPARED = 2000  # characters of a text
_MOST_COMPLAINTS = 3


@dataclass(frozen=True)
class Candidate:
    """An earlier study, of which only the start has been read."""

    session: Session
    start: Tree
    source: Literal["here", "pulled", "elsewhere"]
    why: str = ""  # it bears on the new study


def similarities(query: str, texts: Sequence[str]) -> list[float]:
    """Return the cosine of each text with the query, by TF-IDF of their words' parts."""
    if not query.strip():
        return [0.0] * len(texts)
    if all(text.split() == query.split() for text in texts):
        return [1.0] * len(texts)  # scikit-learn takes a second to import
    from sklearn.feature_extraction.text import TfidfVectorizer

    # Parts of words match across endings, and in languages that are written without spaces.
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
    vectors = vectorizer.fit_transform([text[:_LONGEST_COMPARED] for text in [query, *texts]])
    return [float(cosine) for cosine in (vectors[1:] @ vectors[0].T).toarray().ravel()]


def earlier_studies(session: Session, tree: Tree, say: Callable[[str], None]) -> list[Candidate]:
    """Return the other studies of this repository, and of those that the user has named."""
    repositories = [session.repo]
    if tree.config.coordinator.lessons:
        repositories += _named_repositories(tree.config.coordinator.lessons_from, say)
    candidates = []
    complaints = []
    for repository in dict.fromkeys(path.resolve() for path in repositories):
        is_here = repository == session.repo.resolve()
        for journal in sorted(repository.glob(f"{SESSIONS}/*/events.jsonl")):
            other = Session(journal.parent)
            if (is_here and other.name == session.name) or other.name.startswith((PASSING, ".")):
                continue
            try:
                start = other.reader().tree if other.has_started else None
            except (ArborError, OSError) as error:  # no reason to refuse this study
                complaints.append(f"No lessons come from study {other.name}: {error}")
                continue
            if start and start.started.pulled_from:
                candidates += [Candidate(other, start, "pulled")] if is_here else []
            elif start:
                candidates.append(Candidate(other, start, "here" if is_here else "elsewhere"))
    for complaint in complaints[:_MOST_COMPLAINTS]:
        say(complaint)
    return candidates


def _named_repositories(patterns: list[str], say: Callable[[str], None]) -> Iterator[Path]:
    for pattern in patterns:
        path = Path(pattern).expanduser()
        names = [str(path)] if path.is_dir() else sorted(glob(str(path)))  # noqa: PTH207
        found = [Path(name) for name in names if Path(name, SESSIONS).is_dir()]
        if not found:
            say(f"coordinator.lessons_from: {pattern} is no repository with a study.")
        yield from found


def most_relevant_first(tree: Tree, candidates: list[Candidate]) -> list[Candidate]:
    """Return those that bear on the study: its chain, then by what they share, then the latest."""
    origin = tree.started.origin
    chain = origin.chain if origin else []
    cosines = similarities(tree.goal, [candidate.start.goal for candidate in candidates])
    ranked = []
    for candidate, cosine in zip(candidates, cosines, strict=True):
        started = candidate.start.started
        # In another repository, the same command and metric may stand for anything.
        reasons = [] if candidate.source == "elsewhere" else _shared(tree, candidate.start)
        relevance = len(reasons) + cosine
        if cosine >= _SIMILAR:
            reasons.append("a similar goal")
        place_in_chain = len(chain)
        if started.id in chain:
            place_in_chain = chain.index(started.id)
            reasons = ["this study goes on from it"]
        if reasons:
            rank = (place_in_chain, -round(relevance, 1), candidate.source != "here", -started.at)
            why = ", ".join(reasons)
            ranked.append(
                (rank, Candidate(candidate.session, candidate.start, candidate.source, why))
            )
    return [candidate for _, candidate in sorted(ranked, key=lambda entry: entry[0])]


def _shared(tree: Tree, other: Tree) -> list[str]:
    """Return what two studies of one repository have in common, whatever their goals say."""
    task = tree.config.task
    others_task = other.config.task
    if task.folder != others_task.folder:
        return []
    shared = []
    if task.eval.dev == others_task.eval.dev or _scripts(tree) & _scripts(other):
        shared.append("the same evaluation")
    is_named = task.metric.name != Metric().name
    if task.metric.name == others_task.metric.name and (is_named or shared):
        shared.append("the same metric")
    if set(task.editable) & set(others_task.editable):
        shared.append("the same editable files")
    return shared


def _scripts(tree: Tree) -> set[str]:
    protected = tree.started.protected
    return set(protected.scripts) if protected else set()
