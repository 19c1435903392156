"""Sends a ticket to the team whose words it uses most."""

import re
from collections import Counter
from pathlib import Path


def route(ticket: str) -> str:
    files = [*Path("skills").glob("*.md"), Path("MEMORY.md")]
    notes = "\n".join(path.read_text(encoding="utf-8") for path in files)
    votes = Counter(
        team
        for team, words in re.findall(r"^- (\w+): (.+)$", notes, re.MULTILINE)
        for word in words.split(",")
        if word.strip().lower() in ticket.lower()
    )
    return votes.most_common(1)[0][0] if votes else "person"
