"""Searches a stage's code for the files, keys and variables that it may use."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import starmap
from pathlib import PurePosixPath

from arbor.lab.evaluation.stages.python_text import SourceText, python_text
from arbor.lab.repo import scaffold
from arbor.lab.repo.builds import COMPILED
from arbor.lab.repo.paths import CODE

_WORD = re.compile(r"[\w-]+")
# Not the `train` of `train.csv`, nor the `src` of `src.utils`.
_LAST_WORD = re.compile(r"[\w-]++(?!\.\w)")
_QUOTED = re.compile(r"""["'](?:\./)?([\w-]+)["']""")
# The folders in the whole path of one file, which say nothing of the files beside it.
_FOLDERS_OF_A_FILE = re.compile(r"(?<![\w.-])(?:[\w.-]++/)+(?=[\w.-]*[^\W_](?![\w./*?{$%\[-]))")
_IMPORT = re.compile(
    r"^.*?(?:\b(?:import|require|include|source|library|use|using|mod)\b| -m ).*$", re.MULTILINE
)
_IMPORTS_BY_NAME = re.compile(r"import_module|__import__|run_module|\blocate\(")
_LOOKS_AT_SIZES = re.compile(
    r"getsize\b|\bst_size|statSync|file\.size|\b(stat|du) |\bls -\w*[ls]|\bwc -c|\s-size\b"
)
_RUNS_NOTEBOOKS = re.compile(r"ipynb|importnb|papermill|nbclient|nbconvert|nbformat|jupyte[rx]")
_KEY = re.compile(r"""^[ \t]*["']?[\w-]+["']?:(?=\s|$)""", re.MULTILINE)
_FILES_WITH_KEYS = (".yaml", ".yml", ".json")
_NAME_OF_SETTINGS = r"(?i:cfg|conf|param|setting)\w*"
_OURS = "ARBOR_"
_MAY_USE_ALL_OURS = re.compile(rf"{_OURS}(?![A-Z])|{re.escape(scaffold.FOLDER)}")


def is_source(name: str) -> bool:
    return name in CODE or name.lower() in CODE or name in COMPILED


def _source_text(name: str, text: str) -> SourceText:
    return python_text(text) if name.endswith(".py") else SourceText(text, text)


def _without_keys(name: str, text: str) -> str:
    """Drop a settings file's keys. A section is often named after a script, and doesn't run it."""
    return _KEY.sub("", text) if name.endswith(_FILES_WITH_KEYS) else text


class StageCode:
    """The text that decides what a stage does. In doubt, a search of it finds too much."""

    def __init__(self, command: str, files: Mapping[str, str], settings: Iterable[str]) -> None:
        """`files` has the text of each of its files, and `settings` the values of its params."""
        sources = [_source_text(name, text) for name, text in files.items() if is_source(name)]
        others = {name: text for name, text in files.items() if not is_source(name)}
        given = [command, *settings]
        all_settings = "\n".join([*given, *others.values()])
        self._sources = "\n".join(source.code for source in sources)
        self._values = "\n".join([*given, *starmap(_without_keys, others.items())])
        self._paths = "\n".join([*(source.paths for source in sources), all_settings])
        self._text = f"{self._sources}\n{all_settings}"

    @cached_property
    def _words(self) -> set[str]:
        return set(re.findall(r"\w+", self._text))

    @cached_property
    def _file_names(self) -> set[str]:
        return {name.rstrip(".") for name in re.findall(r"[\w.-]+", self._text)}

    @cached_property
    def _folders(self) -> set[str]:
        return set(_LAST_WORD.findall(_FOLDERS_OF_A_FILE.sub(" ", self._paths)))

    @cached_property
    def _modules(self) -> set[str]:
        """Return the words that may name a file without its suffix."""
        if _IMPORTS_BY_NAME.search(self._text):
            return set(_WORD.findall(self._text))
        imports = "\n".join(_IMPORT.findall(self._sources))
        # The `model` of `model.Net` may be a module.
        settings = re.sub(r"\.(?=[A-Z]|\w+\.)", " ", self._values)
        return {*_WORD.findall(imports), *_LAST_WORD.findall(settings)}

    @cached_property
    def _quoted(self) -> set[str]:
        return set(_QUOTED.findall(self._paths))

    def spells_out(self, name: str) -> bool:
        """Return whether it has the name of this file or folder."""
        last_part = PurePosixPath(name).name
        if re.fullmatch(r"[\w.-]+", last_part):
            return last_part in self._file_names
        return last_part in self._text

    def names(self, name: str) -> bool:
        """Return whether it may reach the file: by its name, as a module, or through a folder."""
        path = PurePosixPath(name)
        if self.spells_out(name) or not self._folders.isdisjoint(path.parts[:-1]):
            return True
        if path.suffix and f"*{path.suffix}" in self._text:
            return True
        if path.name == "params.yaml":
            return "params_show" in self._words  # of dvc.api
        if path.stem in ("__init__", "__main__"):
            return path.parent.name in self._words
        if not path.suffix:  # `make` reads the Makefile
            program = path.name.lower().removesuffix("file")
            return any(word.startswith(program) for word in self._modules)
        return path.stem in self._modules or (not is_source(name) and path.stem in self._quoted)

    def mentions_notebooks(self) -> bool:
        return bool(_RUNS_NOTEBOOKS.search(self._text))

    def may_look_at_size(self, name: str) -> bool:
        """Return whether it may go by a file's size, which it can learn without a read."""
        return self._looks_at_sizes or (self.spells_out(name) and not is_source(name))

    @cached_property
    def _looks_at_sizes(self) -> bool:
        return bool(_LOOKS_AT_SIZES.search(self._text))

    def may_use_key(self, key: str, own_keys: Iterable[str]) -> bool:
        """Return whether it may use a dotted key that its stage doesn't declare."""
        section = re.escape(key.partition(".")[0])
        takes_section = (
            rf"""(\[|\.get\()["']{section}["']|{_NAME_OF_SETTINGS}\.{section}\b|\${{{section}}}"""
        )
        if re.search(takes_section, self._text):
            return True
        leaf = key.rpartition(".")[2]
        if not re.search(rf"\b{re.escape(leaf)}\b", self._text):
            return False
        # With `detect.threshold` of its own, the word `threshold` isn't `track.threshold`.
        namesakes = [own for own in own_keys if own.endswith(f".{leaf}")]
        means_its_own = any(self._picks_section(own) for own in namesakes)
        return not means_its_own or self._picks_section(key) or key in self._text

    def _picks_section(self, key: str) -> bool:
        """Return whether its source names the section that holds the key."""
        section = re.escape(key.split(".")[-2]) if "." in key else re.escape(key)
        pattern = rf"""["']{section}["':]|(?<![\s"'])\.{section}\b(?!\()|\^{section}\b"""
        return bool(re.search(pattern, self._sources))

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Return those of the variables that it names."""
        named = {name for name in environment if name in self._words and name.isupper()}
        if _MAY_USE_ALL_OURS.search(self._text):
            named.update(name for name in environment if name.startswith(_OURS))
        return {name: environment[name] for name in sorted(named)}

    def names_our_variables(self) -> bool:
        """Return whether it may act otherwise under Arbor than under plain DVC."""
        ours = {word for word in self._words if word.startswith(_OURS)} - {"ARBOR_CHECKPOINTS"}
        return bool(ours) or scaffold.FOLDER in self._text
