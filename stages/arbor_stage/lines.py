"""Finds the candidates for the score in a line of text."""

from __future__ import annotations

import re
from itertools import islice

from .candidates import DECLARED, LONGER, MENTIONED, Candidate, Wanted
from .failure import MAX_QUOTED_LINE_CHARS, Unreadable
from .numbers import NUMBER, is_part_of_number, unwrap_numbers
from .units import SIZE_UNITS, TIME_UNITS, is_rate, unit_after
from .words import (
    DECIMAL,
    PROGRESS,
    counters_of_line,
    leading_counter,
    plain_words,
    split_words,
    words_of_name,
)

MAX_IN_LINE = 10  # candidates
MAX_LATER_NUMBERS = 3  # of a sentence
PROGRESS_BAR = r".*\[[\d:]+(?:<[\d:?]+)?, *[\d.?]+ ?\w*/\w+[^]]*]"
LOG_PREFIX = (
    # A level, with its logger.
    r".{0,120}?\b(?:DEBUG|INFO|WARNING)\b[] |-]*"
    r"(?::[\w.]+:|\[?[\w.]+(?::\w+)?:\d+[] |:-]+|[\w.]+ [-|] |:)?"
    # A time, perhaps as `date` prints it.
    r"|(?:[A-Z][a-z]{2},? +){0,2}(?:[^A-Za-z]|(?<=\d)[TZ])*\d\d:\d\d[^A-Za-z]*(?: |(?<=]))"
    # Another kind of progress bar.
    r"|.*(?:[█━]{3}|\[[=#>. -]{5,}])[^A-Za-z]*(?![A-Za-z] )"
    # A row of dots or arrows.
    r"|[.>*#-]+(?=[ A-Za-z])"
)
NEXT_PAIR = r"(?:[,;|]? +(?:[-|] +)?|[,;](?=[A-Za-z])|\t)[A-Za-z_][\w./@ -]{0,60}[:=]"
# A row of two cells, as Lightning prints them.
TABLE_ROW = r"[│|] *([^│|]{1,200}?) *[│|] *([^│|]{1,60}?) *[│|]"
# What makes a name longer: "val_", "best " or "top-5 " before it, but not "split=val ".
NAME_START = r"(?<![\w=./@-])(?:[A-Za-z_][\w./@-]* +){0,6}(?:[A-Za-z_][\w./@-]*)?$"
# And "_std" or " on the test set" after it.
NAME_END = r"(?! +[-0-9])([\w./@()%\[\] -]{0,60}?)[ \t]*(?::|=(?!=))[ \t]*"
WITHOUT_COLON = r" +(-?[0-9]+\.[0-9]+) *(?:$|[,;|] )"  # as in "step 9: loss 3.3, lr 0.1"
WITH_UNIT = ", with a unit"
# These words change with the result, and say nothing of what was measured.
PASSING_WORDS = {"ok", "pass", "passed", "fail", "failed", "eta"}


def end_of_prefix(line: str, limit: int) -> int:
    """Return where a log's prefix or a progress bar ends, looking no further than the limit."""
    if not limit:
        return 0
    bar = re.match(PROGRESS_BAR, line[:limit]) if "]" in line else None
    start = bar.end() if bar else 0
    prefix = re.match(LOG_PREFIX, line[start : limit + 1])
    return min(start + prefix.end(), limit) if prefix else start


def first_value(text: str) -> str:
    """Return the text that follows a name, up to the line's next name."""
    if ":" not in text and "=" not in text:
        return text
    next_pair = re.compile(NEXT_PAIR).search(text, 1)
    return text[: next_pair.start()] if next_pair else text


def table_row(line: str) -> tuple[str, str] | None:
    row = re.fullmatch(TABLE_ROW, line) if line[0] in "│|" else None
    return (row[1], row[2]) if row else None


def named_in(line: str, headings: str, wanted: Wanted) -> list[Candidate]:
    """Return the values in a stripped line that go by the metric's name, or by a longer one."""
    line = unwrap_numbers(line)
    row = table_row(line)
    if row and wanted.is_in(row[0]):
        candidate = _named(row[0], row[1], line, "", wanted, is_first=False)
        _describe(candidate, "a table", before="", after="", headings="")
        candidate.labels = [line[0]]
        return [candidate]

    # What a progress bar shows is a passing value.
    bar = re.match(PROGRESS_BAR, line) if "]" in line else None
    position = bar.end() if bar else 0
    name = re.compile(rf"(?i)(?<![^\W_]){re.escape(wanted.leaf)}(?![^\W_])")
    candidates = []
    for match in list(name.finditer(line, position))[:MAX_IN_LINE]:
        candidates += _at_name(match, headings, wanted)
    return candidates


def _at_name(match: re.Match[str], headings: str, wanted: Wanted) -> list[Candidate]:
    line = match.string
    prefix_end = end_of_prefix(line, match.start())
    before = line[prefix_end : match.start()]
    name_start = re.search(NAME_START, before[-200:]) if before else None
    start = match.start() - len(name_start[0] if name_start else "")
    before = line[prefix_end:start]

    ending = re.compile(NAME_END).match(line, match.end())
    if ending:
        name = line[start : ending.end(1)].strip()
        value_start = ending.end()
        value = first_value(line[value_start:])
    else:
        ending = re.compile(WITHOUT_COLON).match(line, match.end())
        if not ending:
            return _in_sentence(match, start)
        name = line[start : match.end()]
        value_start = ending.start(1)
        value = ending[1]

    after = line[value_start + len(value) :]
    is_first = not before.strip() and ending.re.pattern == NAME_END
    candidate = _named(name, value, line, headings, wanted, is_first and not _label_splits(after))
    if not value and candidate.rank != DECLARED:
        return []  # a heading
    if candidate.rank == DECLARED:
        _describe(candidate, "a line that starts with its name", "", after, headings="")
    else:
        _describe(candidate, "a line", before, after, headings)
    _take_unit(candidate)
    # One logger may report on training, and another on validation.
    candidate.wording += " ".join(sorted(split_words(line[:prefix_end])))
    candidate.is_counted |= leading_counter(line) is not None
    candidate.regexes = _regexes(line, start, value_start)
    return [candidate]


def _take_unit(candidate: Candidate) -> None:
    """Part a value such as "55.2 seconds" or "96%" into its number and its unit."""
    match = re.fullmatch(rf"({NUMBER}) ?([A-Za-zµμ/]+|%)", str(candidate.value).strip())
    if match and (match[2] in (*TIME_UNITS, *SIZE_UNITS, "%") or is_rate(match[2])):
        candidate.value = match[1]
        candidate.unit = match[2]
        candidate.place += WITH_UNIT  # so that a later run can't leave it out


def _named(
    name: str, value: str, line: str, headings: str, wanted: Wanted, is_first: bool
) -> Candidate:
    full_name = headings + name
    if full_name == wanted.metric and is_first:
        rank = DECLARED
    elif wanted.metric.lower() in (full_name.lower(), name.lower()):
        rank = MENTIONED
    else:
        rank = LONGER
    # A heading in prose, such as "Final results", is no part of a name.
    is_nested = bool(headings) and headings.islower() and " " not in headings
    candidate = Candidate(full_name if is_nested else name, value, rank, _shown(line))
    candidate.is_nested = is_nested
    return candidate


def _in_sentence(match: re.Match[str], start: int) -> list[Candidate]:
    """Return the numbers next to the name, as in "7 passed" or "the score is 0.83"."""
    line = match.string
    candidates = []
    count = re.search(r"(?:^|[,:=] +)([0-9]+) +$", line[: match.start()])
    if count:
        candidate = Candidate("", count[1], LONGER, _shown(line))
        candidate.place = "before its name"
        candidate.regexes = [rf"(\S+) {_escape(match[0])}"]
        candidates.append(candidate)

    number = re.compile(rf"[^0-9]{{0,30}}?({NUMBER})").match(line, match.end())
    # In "7 passed in 13.79s", the time is not what passed.
    if number and not (count and line[: number.start(1)].endswith(" in ")):
        candidate = Candidate("", line[number.start(1) :].split()[0], LONGER, _shown(line))
        words = plain_words(line)
        candidate.place = f"a sentence: {' '.join(words[:8])}"
        candidate.words = {*words, *words_of_name(line[start : number.start(1)])}
        candidate.is_counted = bool(counters_of_line(line[:start]).keys() & PROGRESS)
        candidate.regexes = _regexes(line, start, number.start(1))
        candidates += [candidate, *_later_numbers(candidate, line, start, number.end())]
    return candidates


def _later_numbers(first: Candidate, line: str, start: int, position: int) -> list[Candidate]:
    """Return a sentence's other other numbers, as the second in "loss over 200 batches is 0.43"."""
    candidates = []
    follows_count = str(first.value).rstrip(",").isdigit()
    numbers = re.compile(rf"(?<=[\s=:(]){NUMBER}").finditer(line, position)
    for index, number in enumerate(islice(numbers, MAX_LATER_NUMBERS)):
        is_stated = line[: number.start()].endswith((" is ", " was "))
        if not is_stated and not follows_count:
            continue
        candidate = Candidate("", line[number.start() :].split()[0], LONGER, first.line)
        candidate.place = f"{first.place}, number {index + 2}"
        candidate.is_counted = first.is_counted
        # Only what the sentence states of the name can rival another report.
        if is_stated and follows_count:
            candidate.words = first.words
        candidate.regexes = _regexes(line, start, number.start(), numbers_vary=True)
        candidates.append(candidate)
    return candidates


def matched_in(line: str, headings: str, regex: re.Pattern[str]) -> list[Candidate]:
    """Return the matches of the task's regex in a line."""
    candidates = []
    for match in list(regex.finditer(line))[-MAX_IN_LINE:]:
        if match[1] is None:
            continue
        candidate = Candidate("", _matched_value(match), DECLARED, _shown(line, match.end()))
        candidate.unit = unit_after(line, match.end(1))
        start = match.start()
        before = line[end_of_prefix(line, start) : start][-MAX_QUOTED_LINE_CHARS:]
        matched = line[start : match.start(1)]
        after = line[match.end(1) :].lstrip().removeprefix(candidate.unit)
        _describe(candidate, "a match", before, after[:MAX_QUOTED_LINE_CHARS], headings)

        # The regex may match within a longer name, as `acc` does in `val_acc`.
        longer = re.search(r"[\w/.]*[A-Za-z_/]$", before) if match[0][:1].isalpha() else None
        if longer:
            candidate.place += f" in {longer[0]}"
            candidate.words |= words_of_name(longer[0])
        candidate.wording += " " + " ".join(re.findall(r"\b[A-Za-z_]+\b", matched))
        candidate.signature += matched
        candidate.is_counted |= bool(counters_of_line(matched).keys() & PROGRESS)
        candidate.labels += matched.split()
        own_name = longer[0] if longer else ""
        openings = [rf"\b{_escape(own_name)}", "^", _escape(before[-2:])]
        candidate.regexes = [opening + regex.pattern for opening in openings]
        candidates.append(candidate)
    return candidates


def _matched_value(match: re.Match[str]) -> str:
    """Return the first group of the task's regex, unless it is only a part of a number."""
    if not is_part_of_number(match):
        return match[1]
    start = match.start(1)
    excerpt = match.string[max(0, start - 10) : start + 30]
    return Unreadable(f"only a part of {excerpt!r}; mend task.metric.regex")


def _describe(candidate: Candidate, form: str, before: str, after: str, headings: str) -> None:
    """Note what stands around a candidate: `before` its name, and `after` its value."""
    label = headings.replace(".", " ") + before
    words = [word for word in plain_words(label) if word not in PASSING_WORDS] if label else []
    splits = split_words(label) | _label_splits(after)
    # Later words, and the names of other numbers, may come and go with the code.
    opening = re.split(r"[0-9]", label)[0] if label else ""
    first_word = [word for word in words[:1] if word in opening.lower()]
    place = [form]
    if first_word or splits:
        place.append(f"with {', '.join(dict.fromkeys(first_word + sorted(splits)))}")
    if candidate.rank == LONGER:
        place.append(candidate.name)
    candidate.place = " ".join(place)

    candidate.words = {*first_word, *splits, *words_of_name(headings + candidate.name)}
    labels_after = re.findall(r"\w+ ?[:=] ?[A-Za-z]+\b", after) if after else []
    candidate.wording = " ".join(words + labels_after)
    candidate.signature = before.strip() + (re.sub(DECIMAL, "#", after) if after else "")
    candidate.is_counted = bool(before and counters_of_line(before).keys() & PROGRESS)
    candidate.labels = [*before.split()[:1], *labels_after, *sorted(splits), before.strip()]
    candidate.labels += headings.split(".")


def _label_splits(after: str) -> set[str]:
    """Return the splits that the rest of a line names, as in "split=val" or "(train)"."""
    if not after:
        return set()
    return split_words(" ".join(re.findall(r"(?:[:=(\[] ?|\bon (?:the )?)([A-Za-z]+)\b", after)))


def _regexes(line: str, start: int, value_start: int, numbers_vary: bool = False) -> list[str]:
    """Return patterns for the number at `value_start`, from the loosest to the strictest."""
    rest = line[value_start:]
    terminator = rest.lstrip("+-0123456789.eE")[:1].strip()
    # The group takes any word, so that a last "nan" fails and isn't skipped.
    group = rf"([^\s{re.escape(terminator)}]+)" if terminator else r"(\S+)"
    if not terminator and rest.partition(" ")[0].endswith("."):  # the end of a sentence
        group = r"(\S+)\.(?!\S)"
    lead = line[start:value_start]
    texts = re.split(rf"(?<![A-Za-z]){NUMBER}", lead) if numbers_vary else [lead]
    pattern = r"\S+".join(map(_escape, texts)) + group
    return [pattern, rf"\b{pattern}", f"^{pattern}"]


def _escape(text: str) -> str:
    """Return a pattern for the text. A table's padding may change with its numbers."""
    parts = [re.escape(part) for part in text.split(" ")]
    pattern = " ".join(parts)
    return re.sub(" {2,}", " +", pattern) if "  " in pattern else pattern


def _shown(line: str, end: int = 0) -> str:
    """Return the line for a message. Of a long one, keep the part that leads up to `end`."""
    start = max(0, end - MAX_QUOTED_LINE_CHARS)
    return line[start : start + MAX_QUOTED_LINE_CHARS].strip()
