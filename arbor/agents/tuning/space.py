"""The settings of one search, and the files in which they stand."""

import os
from collections.abc import Sequence
from pathlib import Path

from arbor.agents.executors.params_file import BadParams, ParamsFile, read_params_text, yaml_literal
from arbor.agents.roles import WritableFiles
from arbor.agents.tuning.literals import Literal, find_literal
from arbor.agents.tuning.ranges import Range, is_same, meaning
from arbor.errors import UsageError
from arbor.guesses.seeds import changes_only_seeds

Values = tuple[str, ...]  # one for each range

_PARAMS_SUFFIXES = (".yaml", ".yml", ".json")
_MAX_BYTES = 5_000_000


class Space:
    """Knows where each range's value stands, and writes others there. No other byte changes."""

    def __init__(self, ranges: list[Range], files: WritableFiles) -> None:
        """Read the files as they are now. Raise `UsageError` for what can't be searched."""
        self.ranges = ranges
        self._paths = [files.resolve_for_writing(wanted.file) for wanted in ranges]
        self._texts: dict[Path, str] = {}
        self._literals: dict[int, Literal] = {}  # by the range's index; the others are keys
        try:
            self.present: Values = tuple(map(self._locate, range(len(ranges))))
        except BadParams as error:
            raise UsageError(
                f"{error.problem} Name a single value by its dotted key, or as FILE:LINE:NAME."
            ) from None
        self._check_places_differ()
        self._check_none_is_a_seed()

    @property
    def labels(self) -> list[str]:
        """Return each range's name, with its file where two have the same."""
        names = [wanted.name for wanted in self.ranges]
        return [
            wanted.name if names.count(wanted.name) == 1 else wanted.place for wanted in self.ranges
        ]

    def with_only_one_changed(self, index: int) -> Values:
        values = list(self.present)
        values[index] = self.ranges[index].other_than(values[index])
        return tuple(values)

    def write(self, values: Sequence[str], files: WritableFiles) -> None:
        """Write the files as they were read, but with these values, into any checkout."""
        names = {path: wanted.file for path, wanted in zip(self._paths, self.ranges, strict=True)}
        for path, name in names.items():
            target = files.resolve_for_writing(name)
            if not target.is_file():
                raise UsageError(f"{name} is left out of the commit, so no evaluation sees it.")
            target.write_bytes(os.fsencode(self._edited(path, values)))

    def _locate(self, index: int) -> str:
        """Note where a range's value stands, and return that value."""
        wanted = self.ranges[index]
        path = self._paths[index]
        if not path.is_file():
            raise UsageError(f"There is no file {wanted.file}.")
        if path.suffix.lower() in _PARAMS_SUFFIXES and wanted.line is None:
            self._texts[path] = read_params_text(wanted.file, path)
            params = ParamsFile(path.name, self._texts[path])
            anchor = params.key_that_defines(wanted.name)
            if anchor != wanted.name:
                raise UsageError(
                    f"{wanted.name} in {wanted.file} is an alias of {anchor}. "
                    "Search that, or give it a value of its own."
                )
            return yaml_literal(params.values([wanted.name])[wanted.name])
        if path.stat().st_size > _MAX_BYTES:
            raise UsageError(f"{wanted.file} is over {_MAX_BYTES // 10**6} MB.")
        self._texts[path] = os.fsdecode(path.read_bytes())
        self._literals[index] = find_literal(self._texts[path], wanted)
        return self._literals[index].text

    def _edited(self, path: Path, values: Sequence[str]) -> str:
        text = self._texts[path]
        indexes = [index for index, other in enumerate(self._paths) if other == path]
        in_code = [index for index in indexes if index in self._literals]
        # From the end, so that the earlier positions hold.
        for index in sorted(in_code, key=lambda index: self._literals[index].start, reverse=True):
            literal = self._literals[index]
            text = text[: literal.start] + literal.spelling_of(values[index]) + text[literal.end :]
        keys = {}
        for index in indexes:
            if index not in in_code and not is_same(values[index], self.present[index]):
                keys[self.ranges[index].name] = meaning(values[index])
        return ParamsFile(path.name, text).with_values(keys).text if keys else text

    def _check_places_differ(self) -> None:
        places = set()
        for index, wanted in enumerate(self.ranges):
            place = (self._paths[index], self._literals.get(index, wanted.name))
            if place in places:
                raise UsageError(f"The value at {wanted.place} is named twice.")
            places.add(place)

    def _check_none_is_a_seed(self) -> None:
        for index, path in enumerate(self._paths):
            edited = self._edited(path, self.with_only_one_changed(index))
            if changes_only_seeds([(path.name, self._texts[path], edited)]):
                raise UsageError(
                    f"{self.ranges[index].place} is a seed, so any gain would be luck. "
                    "Leave it out."
                )
