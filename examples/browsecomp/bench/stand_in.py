"""A stand-in for BrowseComp and the web, for offline runs.

Its scores say nothing about the real benchmark. A model wrote these templates, and every name and
figure is made up. A ship supplied an island, and the island has a lighthouse: a question starts
from the ship and takes one, two or three pages to answer.
"""

import base64
import csv
import io
import json
import random
from itertools import product

from dataset import xor

CANARY = "arbor stand-in: not BrowseComp"
CHAINS = 120
SYLLABLES = [
    ["Bra", "Cor", "Dun", "Esk", "Fal", "Gry", "Hol", "Isk", "Kel", "Mor"],
    "aeiouy",
    "lmnrst",
    ["a", "ey"],
]
CARGOES = ["salt", "slate", "timber", "wool", "coal", "barley"]
ASIDES = [
    "Winter gales often closed the passage for a week at a time.",
    "The harbour office kept a daily record of wind, tide and visibility.",
    "Charts of the period mark a shoal to the north that has since moved.",
    "Repairs were paid for by a levy on every vessel that used the anchorage.",
    "Fog is most common in early summer, when warm air crosses the cold current.",
    "Few drawings survive, and those that do disagree on small points.",
    "A survey of the coast was begun twice and finished once.",
    "Seabirds nest along the western cliffs from April to August.",
]


def build() -> tuple[bytes, str]:
    """The questions as BrowseComp's encrypted CSV, and the corpus as JSON lines."""
    rng = random.Random(0)
    names = iter(rng.sample(["".join(parts) for parts in product(*SYLLABLES)], 5 * CHAINS))
    pages, rows = [], []

    def page(title: str, lead: str, fact: str) -> None:
        """The fact lies at any depth, so how far an agent reads matters."""
        asides = " ".join(rng.choices(ASIDES, k=rng.randint(3, 50)))
        url = "https://stand-in.invalid/" + title.lower().replace(" ", "-")
        pages.append(
            {"url": url, "title": title, "text": f"{lead} {asides} {fact} {rng.choice(ASIDES)}"}
        )

    for tons in rng.sample(range(200, 1000), CHAINS):
        ship, yard, island, light, quarry = (next(names) for _ in range(5))
        cargo, year = rng.choice(CARGOES), rng.randint(1840, 1910)
        page(
            f"The {ship}",
            f"The {ship} was a {cargo} carrier of {tons} tons, launched in {year}.",
            f"She was built at {yard} Yard. She supplied {island} Island.",
        )
        page(
            f"{island} Island",
            f"{island} Island lies a day's sail out.",
            f"Its beacon is {light} Light.",
        )
        page(
            f"{light} Light",
            f"{light} Light is a stone tower.",
            f"Its stone came from {quarry} Quarry.",
        )
        clue = f"A {cargo} carrier of {tons} tons was launched in the {year // 10}0s."
        rows += [
            (f"{clue} Which yard built her?", f"{yard} Yard"),
            (f"{clue} Which lighthouse stands on the island that she supplied?", f"{light} Light"),
            (
                f"{clue} Which quarry gave the stone "
                "for the lighthouse on the island she supplied?",
                f"{quarry} Quarry",
            ),
        ]

    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(["problem", "answer", "problem_topic", "canary"])
    for row in rows:
        encrypted = [base64.b64encode(xor(field.encode(), CANARY)).decode() for field in row]
        writer.writerow([*encrypted, "Ships", CANARY])
    return table.getvalue().encode(), "".join(json.dumps(page) + "\n" for page in pages)
