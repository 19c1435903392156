"""Runs one of the user's upstream stages only if what it depends on could differ.

DVC goes by what a stage declares, and a stage often imports more. So a result is kept with the
files that its run was seen to read, and serves any commit of any study that has the same.
"""

import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from arbor.lab import untrusted
from arbor.lab.compute import gpus
from arbor.lab.dvc.dev_outputs import StageFiles, note_outputs
from arbor.lab.dvc.objects import hash_files
from arbor.lab.evaluation.checkout import Checkout, Marks
from arbor.lab.evaluation.stages.access_times import forget_reads, read_since
from arbor.lab.evaluation.stages.code import StageCode, is_source
from arbor.lab.evaluation.stages.plan import StagePlan, Upstream, note
from arbor.lab.evaluation.stages.reach import Reach, differing
from arbor.lab.evaluation.stages.shelf import Shelf, StageResult, Versions, name_of
from arbor.lab.evaluation.stages.users_lock import LockedStage, NotVouchedFor
from arbor.lab.repo import scaffold
from arbor.lab.repo.copies import files_below
from arbor.lab.repo.paths import PROSE, Patterns, is_within
from arbor.lab.repo.policy import TOOL_CACHES
from arbor.lab.repo.reads import Reads

NO_RESULT = Patterns(
    [*TOOL_CACHES, ".dvc/", f"/{scaffold.FOLDER}/", "dvc.lock", ".venv", "node_modules"]
)
# These say where a stage runs, and not what it makes.
_PLACES = {*gpus.VARIABLES, "ARBOR_CHECKPOINTS", "PWD", "OLDPWD", "TMPDIR", "DVC_SITE_CACHE_DIR"}

_LOST = "the cache no longer has its outputs"
_NO_RESULT_YET = "no result is stored for it with this definition, data and packages"

Say = Callable[[str], None]  # writes to the run's log


@dataclass(frozen=True)
class _Found:
    shelf: Shelf
    result: StageResult
    files: StageFiles


@dataclass
class StageCache:
    """The stored results of stages, as one evaluation uses them."""

    plan: StagePlan
    checkout: Checkout
    # The stages that did not have to run, with the seconds that each once took, if known.
    spared: dict[str, float | None] = field(default_factory=dict)
    _made: dict[str, StageFiles] = field(default_factory=dict)  # by each stage, so far
    _no_files: Versions = field(default_factory=dict)  # what they have linked or removed
    _read_by_setup: set[str] = field(default_factory=set)
    # The candidate's changes that its steps have met so far.
    _tied_files: set[str] = field(default_factory=set)
    _tied_keys: set[tuple[str, str]] = field(default_factory=set)

    @contextmanager
    def watching_setup(self) -> Iterator[None]:
        """Note what `task.setup` reads. Every stage depends on that, through what it installs."""
        before = forget_reads(self.checkout) if self.plan.upstream else {}
        yield
        self._read_by_setup = read_since(self.checkout, before)

    def restore_or_run(self, stage: Upstream, run: Callable[[], object], say: Say) -> object:
        """Restore the stage's files, or else call `run`. Return its entry in the lock file."""
        reach = Reach(self.plan.stages, self._read, self.plan.listing)
        stored = self._find(stage, reach)
        found = stored if isinstance(stored, _Found) else self._take_from_lock(stage, reach, say)
        if found and not found.result.needs_second_run and self._restore(stage, found, reach):
            say(f"stage {stage.name} was not run again, since nothing that it uses has changed")
            result = found.result
            files = found.files
            self.spared[stage.name] = result.seconds
        else:
            say(f"stage {stage.name} runs, since {_why_unused(found or stored)}")
            result, files = self._run_and_keep(stage, reach, run, found)
        self._made[stage.name] = files

        code = reach.code(stage.name, result.read)
        read = frozenset(result.read)
        edited = [name for name in self.plan.edited if name not in reach.values]
        self._tied_files.update(name for name in edited if is_within(name, read))
        self._tied_keys.update(reach.used_keys(stage.name, code, read, self.plan.users_params))
        if stage.sees == "dev" and stage.shelves:
            is_seeded = "ARBOR_SEED" in _variables(code)
            note(self.plan.notes / ("seeded" if is_seeded else "unseeded"), stage.name)
        return result.lock_entry

    def offer_outputs(self, scorer: str | None) -> None:
        """List the outputs for executors, with those of the stage `scorer` if it is given."""
        if not self.plan.outputs_record:
            return
        made = dict(self._made)
        if scorer:
            made[scorer] = self._files_of(scorer, written=[])
        outputs = []
        for stage, files in made.items():
            declared = replace(files, hashes=files.within(self.plan.stages[stage].outs))
            if stage == scorer:
                self.plan.cache.add(self.checkout.root, declared.hashes)
            outputs.append(declared)
        note_outputs(self.plan.outputs_record, outputs)

    def _read(self, name: str) -> bytes | None:
        """Read a file of the commit. A hidden one is as the user has it, and not yet in place."""
        folder = self.plan.repo if name in self.plan.hidden else self.checkout.root
        return untrusted.read(folder, name)

    def _find(self, stage: Upstream, reach: Reach) -> _Found | str:
        """Return a result that serves, or else say why the nearest one doesn't."""
        if not stage.shelves:
            return "its results are never reused"
        state_of = cache(partial(self._state, stage.name, reach))
        near_miss = ""
        first_miss = ""
        for shelf in stage.shelves:
            for result in shelf.results(stage.key):
                if result.state != state_of(frozenset(result.read)):
                    first_miss = first_miss or self._changed_input(stage, result, shelf, reach)
                elif misfit := self._misfit(stage, result, shelf, reach):
                    near_miss = near_miss or misfit
                elif not (files := shelf.files(result)):
                    near_miss = _LOST
                elif not self.plan.protected.isdisjoint(files.hashes):
                    near_miss = "its stored result has a file that this study protects"
                else:
                    return _Found(shelf, result, files)
        return near_miss or first_miss or _NO_RESULT_YET

    def _changed_input(
        self, stage: Upstream, result: StageResult, shelf: Shelf, reach: Reach
    ) -> str:
        deps = self.plan.stages[stage.name].deps
        for name in differing(shelf.listing(result), self.plan.listing):
            if is_within(name, deps if name in reach.values else result.read):
                verb = "uses" if result.is_observed else "may use"
                return f"{name} has changed, which it {verb}"
        return "an earlier stage's output has changed"

    def _misfit(self, stage: Upstream, result: StageResult, shelf: Shelf, reach: Reach) -> str:
        """Say why a run that read the same files might now give another result, if it might."""
        for name, version in result.tied_files.items():
            if self.plan.listing.get(name) != version:
                return f"its stored result was made after another version of {name} had run"
        for file, key in result.tied_keys:
            if result.params[file].get(key) != reach.values.get(file, {}).get(key):
                return f"its stored result was made with another {key} in {file}"
        if not self._is_known_to_keep_out(stage, result):
            return "Arbor has to see which held-out files it opens"

        # What follows leaves no trace in the access times, so the stage's code is searched for it.
        code = reach.code(stage.name, result.read)
        if result.variables != name_of(_variables(code)):
            return "an environment variable that its code names has changed"
        for file, key in reach.used_keys(stage.name, code, result.read, result.params):
            return f"{key} in {file} has changed, which it may use"
        if not result.is_observed and reach.has_changed_undeclared_keys(result.params):
            return "a param has changed that no stage declares"
        before = shelf.listing(result)
        for name in differing(before, self.plan.listing):
            if name in reach.values:
                continue
            if name not in PROSE and code.may_look_at_size(name):
                return f"{name} has changed, and it may go by that file's size"
            is_new_or_gone = _mode(before, name) != _mode(self.plan.listing, name)
            would_be_seen = result.is_observed and not is_within(name, self.plan.read_only)
            if (is_new_or_gone or not would_be_seen) and reach.may_notice(stage.name, code, name):
                return f"{name} has changed, which it may use"
        return ""

    def _is_known_to_keep_out(self, stage: Upstream, result: StageResult) -> bool:
        """Return whether reusing the result can neither leak a held-out file, nor conceal one."""
        if result.opened is None:
            shows_what_to_hide = self.checkout.reads is not None and stage.sees != "dev"
            return not (shows_what_to_hide and result.is_observed)
        return not any(is_within(name, stage.masked) for name in result.opened)

    def _state(self, stage: str, reach: Reach, places: frozenset[str]) -> str:
        """Return the digest of what now lies in these places. Params count key by key instead."""
        versions = dict(self.plan.listing)
        for files in self._made.values():
            versions |= files.hashes
        versions |= self._no_files
        deps = self.plan.stages[stage].deps
        for file in reach.values:
            if not is_within(file, deps):
                versions.pop(file, None)
        return name_of({name: value for name, value in versions.items() if is_within(name, places)})

    def _take_from_lock(self, stage: Upstream, reach: Reach, say: Say) -> _Found | None:
        """Make the result in the user's lock file one of the stored results, if it holds."""
        if not stage.locked:
            return None
        read = reach.named_files(stage.name) | self._read_by_setup
        shelf = stage.shelves[-1]
        try:
            files = self._vouched_files(stage.locked, reach, read, shelf)
        except NotVouchedFor as reason:
            say(
                f"dvc.lock doesn't vouch for stage {stage.name}: {reason}. To take your outputs "
                f"as they are, have the stage frozen: dvc freeze {stage.name}"
            )
            return None
        result = self._describe(stage, reach, read, files, stage.locked.entry)
        result.is_observed = False
        shelf.add(stage.key, result, self.plan.listing, files)
        return _Found(shelf, result, files)

    def _vouched_files(
        self, locked: LockedStage, reach: Reach, read: set[str], shelf: Shelf
    ) -> StageFiles:
        locked.check_code(reach, reach.code(locked.name, read), read)
        made = [output for stage in self._made for output in self.plan.stages[stage].outs]
        locked.check_deps(self.checkout.root, made)
        return locked.collect_files(shelf.objects)

    def _restore(self, stage: Upstream, found: _Found, reach: Reach) -> bool:
        root = self.checkout.root
        declared = self.plan.stages[stage.name]
        for output in declared.outs:  # as DVC does, since the commit may hold older ones
            if output not in declared.persistent and untrusted.status(root, output):
                untrusted.remove_tree(root / output)
        if not found.files.restore(found.shelf.objects, root):
            return False
        self.checkout.has_run = True
        if self.checkout.reads is not None:  # what Arbor hides and protects rests on these
            opened = found.result.opened or self._surely_opened(stage.name, found.result)
            self.checkout.reads.add(set(opened), stage.sees, scoring=False)
        return True

    def _surely_opened(self, stage: str, result: StageResult) -> list[str]:
        """Return a stage's deps and source. Data that is taken for dev's would never be hidden."""
        deps = files_below(self.plan.repo, self.plan.stages[stage].deps, skipped=frozenset())
        return [*deps, *filter(is_source, result.read)]

    def _run_and_keep(
        self, stage: Upstream, reach: Reach, run: Callable[[], object], earlier: _Found | None
    ) -> tuple[StageResult, StageFiles]:
        before = forget_reads(self.checkout)
        started = time.monotonic()
        with self._noting_opens() as opens:
            lock_entry = run()
        seconds = time.monotonic() - started
        read = read_since(self.checkout, before) | self._read_by_setup
        if stage.sees != "dev":
            read.update(self.plan.hidden)
        after = self.checkout.marks()
        written = self._written(before, after)
        files = self._files_of(stage.name, written)
        outputs = self.plan.stages[stage.name].outs
        gone = [name for name in before.keys() - after.keys() if not is_within(name, outputs)]
        # Copying files back can't make a link, or repeat a removal.
        no_files = [name for name in [*written, *gone] if name not in files.hashes]
        no_files = [name for name in no_files if name not in NO_RESULT]

        result = self._describe(stage, reach, read, files, lock_entry)
        result.seconds = None if self.checkout.has_resumed else seconds
        self._no_files |= {name: _link_target(self.checkout.root / name) for name in no_files}
        if self.checkout.reads is not None and not self.checkout.has_resumed:
            opened = opens.on_dev | opens.by_solution
            result.opened = sorted(name for name in opened if not is_within(name, stage.masked))
        if earlier and earlier.result.needs_second_run:
            self._compare_runs(stage, earlier, files)
        elif stage.shelves and self.plan.keeps_results and not no_files:
            # Repeats are there to measure noise, which a stored result would hide from the gate.
            result.needs_second_run = stage.sees != "dev" and not self.plan.is_baseline
            shelf = stage.shelves[-1]
            shelf.objects.add(self.checkout.root, files.hashes)
            shelf.add(stage.key, result, self.plan.listing, files)
        return result, files

    @contextmanager
    def _noting_opens(self) -> Iterator[Reads]:
        """Collect what one step opens, if the checkout is watched."""
        so_far = self.checkout.reads
        opens = Reads()
        if so_far is not None:
            self.checkout.reads = opens
        yield opens
        if so_far is not None and self.checkout.reads is not None:
            so_far.on_dev |= opens.on_dev
            so_far.by_solution |= opens.by_solution
            self.checkout.reads = so_far

    def _written(self, before: Marks, after: Marks) -> list[str]:
        furnished = self.checkout.furnished()
        changed = [name for name, mark in after.items() if before.get(name) != mark]
        return [name for name in changed if name not in NO_RESULT and name not in furnished]

    def _files_of(self, stage: str, written: list[str]) -> StageFiles:
        """Return the regular files among a stage's outputs, and among what else it has written."""
        root = self.checkout.root
        outputs = self.plan.stages[stage].outs
        names = {
            name for path in [*outputs, *written] for name in untrusted.files(root, path) or []
        }
        return StageFiles(
            hashes=hash_files(root, sorted(names)),
            executables=sorted(name for name in names if _is_executable(self.checkout, name)),
            folders=[name for name in outputs if _is_folder(self.checkout, name)],
        )

    def _describe(
        self, stage: Upstream, reach: Reach, read: set[str], files: StageFiles, lock_entry: object
    ) -> StageResult:
        # A stage that reads one file of an output may have looked for others in it.
        outputs = [name for other in self._made for name in self.plan.stages[other].outs]
        met = frozenset(out for out in outputs if any(is_within(name, [out]) for name in read))
        others = [name for name in read if not is_within(name, met)]
        places = sorted({*self.plan.stages[stage.name].deps, *met, *others})
        return StageResult(
            read=places,
            state=self._state(stage.name, reach, frozenset(places)),
            is_observed=True,
            listing=name_of(self.plan.listing),
            params=reach.values,
            variables=name_of(_variables(reach.code(stage.name, places))),
            files=name_of(asdict(files)),
            lock_entry=lock_entry,
            tied_files={name: self.plan.listing[name] for name in self._tied_files},
            tied_keys=[list(file_and_key) for file_and_key in sorted(self._tied_keys)],
        )

    def _compare_runs(self, stage: Upstream, first: _Found, second: StageFiles) -> None:
        outputs = self.plan.stages[stage.name].outs
        if first.files.within(outputs) == second.within(outputs):
            first.shelf.update(stage.key, replace(first.result, needs_second_run=False))
        else:
            note(self.plan.notes / "varying", stage.name)


def _why_unused(found: _Found | str) -> str:
    if isinstance(found, str):
        return found
    return "a second run shows whether it varies" if found.result.needs_second_run else _LOST


def _variables(code: StageCode) -> dict[str, str]:
    """Return the variables that the code names. The job has those that its steps get."""
    return code.variables({name: os.environ[name] for name in os.environ.keys() - _PLACES})


def _mode(listing: Versions, name: str) -> str:
    return listing.get(name, "").partition(" ")[0]


def _link_target(path: Path) -> str:
    return str(path.readlink()) if path.is_symlink() else ""


def _is_executable(checkout: Checkout, name: str) -> bool:
    return bool((checkout.root / name).stat().st_mode & stat.S_IXUSR)


def _is_folder(checkout: Checkout, name: str) -> bool:
    status = untrusted.status(checkout.root, name)
    return status is not None and stat.S_ISDIR(status.st_mode)
