"""Settles what a new study remembers, once its baseline has shown what is held out."""

from collections.abc import Callable, Sequence
from pathlib import Path

from arbor.errors import ArborError
from arbor.lab import in_thread
from arbor.lab.repo.held_out import HeldOut
from arbor.secrets import Secrets
from arbor.study.memory.asks import EarlierStudy, count_uses
from arbor.study.memory.held_out_data import HeldOutData
from arbor.study.memory.inheriting import copy_toolbox
from arbor.study.memory.lessons import lessons_of, within_bounds
from arbor.study.memory.relevance import Candidate, earlier_studies, most_relevant_first
from arbor.text import one_line
from arbor.tree import AgentView, Ledger, Session, Tree, events as ev
from arbor.tree.memory import Recollection
from arbor.views.data.memory import opening_lines

_MOST_RECALLED = 5
_MOST_NOTICES = 8
_MOST_READ = 20  # journals that are read to their end, beside those of the study's chain


async def remember(ledger: Ledger, secrets: Secrets, toolbox: Path, inputs: list[str]) -> None:
    """Put in the journal what the study remembers, tell the user, and fill the toolbox."""
    recall = Recall(ledger.session, ledger.tree, secrets, inputs)
    ledger.add(await in_thread(recall.run))
    await in_thread(recall.fill_toolbox, toolbox)
    if lines := [*opening_lines(ledger.tree), *recall.notices[:_MOST_NOTICES]]:
        ledger.note("\n".join(lines))


class Recall:
    """One new study's search of the earlier ones."""

    def __init__(
        self, session: Session, tree: Tree, secrets: Secrets, inputs: Sequence[str] = ()
    ) -> None:
        self._session = session
        self._tree = tree
        self._secrets = secrets
        self._data = HeldOutData(session, tree, inputs)
        self._chain = tree.started.origin.chain if tree.started.origin else []
        self._ancestors: list[EarlierStudy] = []  # those of its chain that are still there
        self.notices: list[str] = []  # on the studies that were passed over

    def run(self) -> ev.Recalled:
        """Return the event that says what the study remembers. Nothing is changed."""
        tree = self._tree
        wants_lessons = tree.config.coordinator.lessons
        chain, others = self._candidates() if wants_lessons or self._chain else ([], [])
        ancestors = [study for study in map(self._read, chain) if study]
        self._ancestors = ancestors
        left_open = {name for study in ancestors for name in self._data.left_open_by(study.tree)}

        recalled: dict[str, tuple[EarlierStudy, Recollection]] = {}
        for found in [*chain, *others[:_MOST_READ]] if wants_lessons else []:
            if len(recalled) == _MOST_RECALLED:
                break
            id = found.start.started.id
            study = next((it for it in ancestors if it.found is found), None) or self._read(found)
            if study and id not in recalled and (recollection := self._recollect(study)):
                recalled[id] = (study, recollection)

        kept = within_bounds(tree.goal, [recollection for _, recollection in recalled.values()])
        sources = [study for study, _ in recalled.values()]
        marks = self._data.marks
        return ev.Recalled(
            studies=kept,
            marks=marks,
            uses=count_uses(tree, marks, [*sources, *ancestors]),
            left_open=sorted(left_open),
            open_inputs=self._data.open_rows.sketches(),
        )

    def fill_toolbox(self, toolbox: Path) -> None:
        """Copy the toolbox of the study that this one goes on from, unless it might leak."""
        for study in self._ancestors:
            source = study.found.session.path / toolbox.name
            if study.tree.started.id != self._chain[0] or not source.exists():
                continue
            name = study.found.session.name
            if objection := self._objection(study):
                self.notices.insert(0, f"The toolbox of study {name} stays behind: {objection}.")
            elif left := copy_toolbox(source, toolbox, self._data.held_out, self._secrets):
                self.notices.insert(
                    0,
                    f"These files of the toolbox of study {name} stay behind, for their size or "
                    f"for holding a secret or held-out data: {one_line(', '.join(left), 200)}",
                )

    def _candidates(self) -> tuple[list[Candidate], list[Candidate]]:
        """Return the studies of its chain, and the others that bear on it."""
        found = earlier_studies(self._session, self._tree, self.notices.append)
        if not self._tree.config.coordinator.lessons:
            return [candidate for candidate in found if self._is_in_chain(candidate)], []
        ranked = most_relevant_first(self._tree, found)
        chain = [candidate for candidate in ranked if self._is_in_chain(candidate)]
        return chain, [candidate for candidate in ranked if not self._is_in_chain(candidate)]

    def _is_in_chain(self, candidate: Candidate) -> bool:
        return candidate.source == "here" and candidate.start.started.id in self._chain

    def _read(self, found: Candidate) -> EarlierStudy | None:
        try:
            return EarlierStudy.read(found)
        except (ArborError, OSError) as error:  # it has just been removed
            self.notices.append(f"No lessons come from study {found.session.name}: {error}")
            return None

    def _recollect(self, study: EarlierStudy) -> Recollection | None:
        """Return all of a study's lessons, unless it has none or they might leak something."""
        found = study.found
        name = found.session.name
        is_elsewhere = found.source == "elsewhere"
        lessons = lessons_of(AgentView(study.tree), name if found.source == "here" else None)
        if not lessons:
            return None
        if objection := self._objection(study):
            self.notices.append(f"No lessons come from study {name}: {objection}.")
            return None

        cleaners: list[Callable[[str], str]] = [self._secrets]
        if is_elsewhere:
            repo = Path(study.tree.repo)
            theirs = HeldOut(repo, study.tree.config, study.tree.sharing)
            cleaners += [Secrets.of(study.tree.config, repo), theirs.blank]

        def clean(text: str) -> str:
            for cleaner in cleaners:
                text = cleaner(text)
            return text

        return Recollection(
            study=name,
            source=found.source,
            why=found.why,
            goal=one_line(clean(study.tree.goal), 160),
            metric=one_line(clean(study.tree.metric), 60),
            lessons=list(dict.fromkeys(map(clean, lessons))),
            repository=study.tree.repo if is_elsewhere else "",
        )

    def _objection(self, study: EarlierStudy) -> str:
        """Return why a study's agents may have known something held out, or an empty text."""
        earlier = study.tree
        if not earlier.sealed:
            # Its agents could read its own held-out scores, too.
            leaves_its_repository = (
                study.found.source == "elsewhere" and earlier.config.task.eval.test
            )
            if leaves_its_repository or (self._tree.sealed and self._tree.config.task.eval.test):
                return "it ran without the sandbox, so its agents could read what is held out"
        if names := self._data.left_open_by(earlier):
            return f"its agents could read what is now held out ({one_line(', '.join(names), 120)})"
        nodes = earlier.nodes.values()
        texts = [text for it in nodes for text in (it.hypothesis, it.report, it.insight, it.lesson)]
        if any(self._data.held_out.rows_in(text) for text in texts):
            return "it quotes rows that are now held out"
        return ""
