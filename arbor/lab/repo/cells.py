"""A notebook's cells as plain text, in which they are read, edited, compared and merged."""

import re
from difflib import SequenceMatcher
from typing import NamedTuple

_HEADING = r"# %% cell(?: \d+)? \((code|markdown|raw)\)"
_HEADING_LINE = re.compile(rf"^{_HEADING}[ \t]*$\n?", re.MULTILINE)
# A cell's own line that would pass for a heading is shown behind one more "# ".
_LOOKS_LIKE_HEADING = re.compile(rf"^(?=(?:# )*{_HEADING}[ \t]*$)", re.MULTILINE)
_ESCAPE = re.compile(rf"^# (?=(?:# )*{_HEADING}[ \t]*$)", re.MULTILINE)
_LEAST_SIMILARITY = 0.5  # of a cell's words to those of the cell that it was edited from


class Cell(NamedTuple):
    kind: str  # code, markdown or raw
    source: str


def to_text(cells: list[Cell], numbered: bool = False) -> str:
    """Return each cell's source below a heading. Numbers would make a diff of every later cell."""
    blocks = []
    for number, cell in enumerate(cells, start=1):
        name = f"cell {number}" if numbered else "cell"
        source = _LOOKS_LIKE_HEADING.sub("# ", cell.source)
        blocks.append(f"# %% {name} ({cell.kind})\n{source}\n\n")
    return "".join(blocks)


def from_text(text: str) -> list[Cell]:
    """Return the cells of such a text. What stands above the first heading is code."""
    above, *parts = _HEADING_LINE.split(text)
    if above.strip():
        parts = ["code", above, *parts]
    cells = []
    for kind, block in zip(parts[::2], parts[1::2], strict=True):
        source = block.removesuffix("\n").removesuffix("\n")
        cells.append(Cell(kind, _ESCAPE.sub("", source)))
    return cells


def cell_at(lines: list[str], line_number: int) -> int:
    """Return the number of the cell that holds a line of the text. Both count from 1."""
    return sum(bool(_HEADING_LINE.match(line)) for line in lines[:line_number])


def origins(old: list[Cell], new: list[Cell]) -> dict[int, int]:
    """Return the place in `old` of each cell of `new` that was kept, moved or edited."""
    found: dict[int, int] = {}
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    for tag, old_start, old_stop, new_start, new_stop in blocks:
        if tag == "equal":
            found.update(zip(range(new_start, new_stop), range(old_start, old_stop), strict=True))

    unused = dict(enumerate(old))
    for place in found.values():
        del unused[place]
    for place, cell in enumerate(new):
        moved_from = [origin for origin, candidate in unused.items() if candidate == cell]
        if moved_from and place not in found:
            found[place] = moved_from[0]
            del unused[moved_from[0]]

    for _, old_start, old_stop, new_start, new_stop in blocks:
        before = {place: old[place] for place in range(old_start, old_stop) if place in unused}
        after = {place: new[place] for place in range(new_start, new_stop) if place not in found}
        found |= _edited(before, after)
    return found


def _edited(before: dict[int, Cell], after: dict[int, Cell]) -> dict[int, int]:
    """Pair the cells of one changed stretch: in order if they line up, and else by their words."""
    if [cell.kind for cell in before.values()] == [cell.kind for cell in after.values()]:
        return dict(zip(after, before, strict=True))
    candidates = []
    for place, cell in after.items():
        for origin, old_cell in before.items():
            words = SequenceMatcher(None, old_cell.source.split(), cell.source.split())
            if cell.kind == old_cell.kind and words.quick_ratio() >= _LEAST_SIMILARITY:
                candidates.append((-words.quick_ratio(), place, origin))
    pairs: dict[int, int] = {}
    for _, place, origin in sorted(candidates):
        if place not in pairs and origin not in pairs.values():
            pairs[place] = origin
    return pairs
