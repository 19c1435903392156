"""Decides whether a change can reach a stage, where no observed read shows that.

A read can't show that a file is absent, nor which keys of a params file were used. Such a change
misses a stage only if its code never names it, and another stage accounts for it.
"""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping

from arbor.guesses import file_kinds
from arbor.lab.evaluation.stages.code import StageCode, is_source
from arbor.lab.repo import params
from arbor.lab.repo.paths import PROSE, Patterns, is_within
from arbor.lab.repo.pipeline import StageInputs

ParamValues = dict[str, dict[str, str]]  # for each params file, the value of each key
Read = Callable[[str], bytes | None]

_DATA = Patterns(file_kinds.data())
_BYTES_SEARCHED = 1_000_000  # of each file of a stage's code


def differing(first: Mapping[str, str], second: Mapping[str, str]) -> list[str]:
    """Return the keys that only one of the two has, or that have other values in them."""
    return sorted(key for key in {*first, *second} if first.get(key) != second.get(key))


def param_values(stages: Mapping[str, StageInputs], read: Read) -> ParamValues:
    files = sorted({file for stage in stages.values() for file in stage.params})
    return {file: params.settings(file, read(file)) for file in files}


class Reach:
    """A pipeline's stages, as they stand in one checkout."""

    def __init__(
        self, stages: Mapping[str, StageInputs], read: Read, committed: Iterable[str]
    ) -> None:
        self._stages = stages
        self._read = read
        self.values = param_values(stages, read)
        self._committed = set(committed) - self.values.keys()
        self._named: dict[str, set[str]] = {}

    def code(self, stage: str, read: Iterable[str]) -> StageCode:
        """Return the code of a stage that reads these files, and those that it declares."""
        declared = self._stages[stage]
        places = frozenset([*read, *declared.deps])
        files = {}
        for name in self._committed:
            if is_within(name, places) and _may_hold_code(name):
                content = self._read(name) or b""
                files[name] = content[:_BYTES_SEARCHED].decode(errors="replace")
        settings = []
        for file, values in self.values.items():
            settings += [value for key, value in values.items() if self.declares(stage, file, key)]
            if file in places and params.CODE in values:
                files[file] = values[params.CODE]
        return StageCode(declared.command, files, settings)

    def named_files(self, stage: str) -> set[str]:
        """Return the committed files that a stage's code names, and that those name in turn."""
        if stage not in self._named:
            self._named[stage] = self._follow_names(stage)
        return self._named[stage]

    def _follow_names(self, stage: str) -> set[str]:
        named: set[str] = set()
        while True:
            code = self.code(stage, named)
            unseen = {*self._committed, *self.values} - named
            found = {name for name in unseen if code.names(name)}
            own = [*named, *self._stages[stage].deps]
            found = {name for name in found if not self._is_namesake(name, code, own)}
            if not found:
                return named
            named |= found

    def _is_namesake(self, name: str, code: StageCode, own_files: list[str]) -> bool:
        """Return whether a file merely has the params file's name, as DVCLive's copy does."""
        folder, last_part = posixpath.split(name)
        if name in self.values or last_part not in self.values:
            return False
        return not code.spells_out(folder) and not any(is_within(f, [folder]) for f in own_files)

    def may_notice(self, stage: str, code: StageCode, name: str) -> bool:
        """Return whether the stage may notice a change to a file that it wasn't seen to read."""
        if is_within(name, self._stages[stage].deps):
            return True
        if name in PROSE:
            return code.spells_out(name)
        if code.names(name):
            return True
        if name.endswith(".ipynb"):  # unlike a module, it isn't loaded on the way
            return self._may_run_notebooks(code)
        others = [other for other in self._stages if other != stage]
        if any(is_within(name, self._stages[other].deps) for other in others):
            return False
        return not any(name in self.named_files(other) for other in others)

    def _may_run_notebooks(self, code: StageCode) -> bool:
        values = [value for values in self.values.values() for value in values.values()]
        return code.mentions_notebooks() or any(".ipynb" in value for value in values)

    def declares(self, stage: str, file: str, key: str) -> bool:
        sections = self._stages[stage].params.get(file, [])
        return any(params.under(key, name) or params.under(name, key) for name in sections)

    def used_keys(
        self, stage: str, code: StageCode, read: Iterable[str], before: ParamValues
    ) -> Iterator[tuple[str, str]]:
        """Yield each file and key that differs from `before`, and that the stage may use."""
        opened = frozenset(read)
        for file, values in self.values.items():
            own_keys = [key for key in values if self.declares(stage, file, key)]
            for key in differing(values, before.get(file, {})):
                may_take = file in opened and not self._is_another_stages(file, key, code, own_keys)
                if may_take or self.declares(stage, file, key):
                    yield file, key

    def _is_another_stages(self, file: str, key: str, code: StageCode, own_keys: list[str]) -> bool:
        return self._is_declared(file, key) and not code.may_use_key(key, own_keys)

    def has_changed_undeclared_keys(self, before: ParamValues) -> bool:
        """Return whether a key differs that no stage accounts for."""
        for file, values in self.values.items():
            changed = differing(values, before.get(file, {}))
            if not all(self._is_declared(file, key) for key in changed):
                return True
        return False

    def _is_declared(self, file: str, key: str) -> bool:
        return any(self.declares(stage, file, key) for stage in self._stages)


def _may_hold_code(name: str) -> bool:
    """Return whether a file may be code or settings. Data and prose would seem to name anything."""
    if "__pycache__/" in name:  # it has the path at which its source was compiled
        return False
    if is_source(name) or name.endswith(params.SUFFIXES):
        return True
    return name not in _DATA and name not in PROSE
