"""A subscription's usage limit: when it resets, and how it is waited out."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from arbor.errors import ArborError
from arbor.text import local_time, one_line

_MIN_WAIT_SECONDS = 1
# If a limit still holds after its reset, one of the clocks is wrong. Each further wait is longer.
_LATE_RESET_SECONDS = 60
_MAX_LATE_RESETS = 8
_POLL_SECONDS = 30  # a sleep doesn't count the time for which the machine is suspended
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_LIMIT = re.compile(r"ve hit your [\w -]*limit|usage limit reached", re.I)
# Claude Code says "resets 3pm (Europe/Oslo)" or "resets Jan 4, 10:30am (UTC)".
# Codex says "try again at 3:05 PM" or "try again at Jan 4th, 2027 3:05 PM", in local time.
_RESET = re.compile(
    r"(?:resets|try again at) "
    rf"(?:(?P<month>{'|'.join(_MONTHS)}) (?P<day>\d+)\w*,? (?:(?P<year>\d{{4}}),? )?(?:at )?)?"
    r"(?P<hour>\d+)(?::(?P<minute>\d+))?\s?(?P<half>[ap]m)(?: \((?P<zone>[\w/+-]+)\))?",
    re.I,
)
_RECENT = timedelta(minutes=10)  # a time so little in the past means today, and not tomorrow


class UsageLimit(ArborError):
    """The subscription takes no requests until `resets_at`, which is a Unix time."""

    def __init__(self, program: str, words: str, resets_at: float) -> None:
        self.program = program
        self.words = one_line(words, 300)
        self.resets_at = resets_at
        super().__init__(
            f"{program} has reached its usage limit, until {local_time(resets_at)}. "
            f"It says: {self.words}"
        )


def tells_of_limit(words: str) -> bool:
    """Return whether a program's error is a usage limit, where it prints nothing but words."""
    return bool(_LIMIT.search(words))


def limit_error(program: str, words: str, resets_at: float | None) -> ArborError:
    """Return the error for a usage limit. One with no known end can't be waited out."""
    resets_at = resets_at or reset_time(words, time.time())
    if resets_at:
        return UsageLimit(program, words, resets_at)
    return ArborError(
        f"{program} has reached a limit, and doesn't say when it resets: "
        f"{one_line(words, 300).rstrip('.')}. Check your plan, and resume."
    )


Wait = Callable[[UsageLimit], Awaitable[None]]  # tells the user, and returns at the reset


class LimitWaiter:
    """Waits out the limits that one piece of work meets. Without `wait`, it raises them."""

    def __init__(self, wait: Wait | None) -> None:
        self._wait = wait
        self._late_resets = 0

    async def wait_out(self, limit: UsageLimit) -> None:
        """Return when the work may be tried again."""
        if not self._wait or self._late_resets >= _MAX_LATE_RESETS:
            raise limit
        if limit.resets_at <= time.time():
            until = time.time() + _LATE_RESET_SECONDS * 2**self._late_resets
            limit = UsageLimit(limit.program, limit.words, until)
            self._late_resets += 1
        await self._wait(limit)


def waiting_aloud(say: Callable[[str], None]) -> Wait:
    """Return a way to wait outside a study, where the user is told through `say`."""

    async def wait(limit: UsageLimit) -> None:
        say(f"Waiting. {limit}")
        await sleep_until(limit.resets_at)

    return wait


async def sleep_until(moment: float) -> None:
    """Return at a Unix time, and a second from now at the earliest."""
    await asyncio.sleep(_MIN_WAIT_SECONDS)
    while time.time() < moment:
        await asyncio.sleep(min(moment - time.time(), _POLL_SECONDS))


def reset_time(words: str, now: float) -> float | None:
    """Return the Unix time at which a program's message says that a limit resets, if it does."""
    match = _RESET.search(words)
    if not match:
        return None
    try:
        moment = _next_moment(match, now)
    except (ValueError, ZoneInfoNotFoundError):
        return None
    # The programs drop the seconds.
    return (moment + timedelta(minutes=1)).timestamp()


def _next_moment(match: re.Match[str], now: float) -> datetime:
    zone = ZoneInfo(match["zone"]) if match["zone"] else None
    today = datetime.fromtimestamp(now, zone)
    hour = int(match["hour"]) % 12
    if match["half"].lower() == "pm":
        hour += 12
    moment = today.replace(hour=hour, minute=int(match["minute"] or 0), second=0, microsecond=0)
    if not match["month"]:
        if moment < today - _RECENT:
            return moment + timedelta(days=1)
        return moment

    month = _MONTHS.index(match["month"].lower()) + 1
    year = int(match["year"] or today.year + (month < today.month))
    return moment.replace(year=year, month=month, day=int(match["day"]))
