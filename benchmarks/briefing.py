"""Whether the right record reaches the model, in a scope that holds 500.

python benchmarks/briefing.py [--embeddings]

Each question is asked as a chat's first message, and after a greeting. The 70 records and their questions
are model-written, and were fixed before the briefing was. The other 430 are made by rule from like words.
"""

import argparse
import random
import statistics
import tempfile
import time
from itertools import product
from pathlib import Path

import anthropic
import httpx2

from refold import Refold
from refold.memory import briefing
from refold.replay.standin import StandIn

RECORDS = 500
ASKED = [
    line.split("\t") for line in Path(__file__).with_name("briefing_questions.tsv").read_text().splitlines()
]

PEOPLE = "brother|colleague Sam|neighbour|cousin Lea|old teacher|friend Omar|niece|manager|father|flatmate"
DEEDS = (
    "sold a car|booked a flight to Rome|adopted a rabbit|ran a half marathon|lost a passport|bought a laptop|"
    "opened a cafe|planted an orchard|broke a wrist|won a baking prize|joined a choir|rented a cottage|"
    "changed banks|learned to sail|had a birthday party"
)
PARTS = (
    "billing service|search page|export job|mobile app|staging cluster|image pipeline|public API|login form"
)
EVENTS = (
    "timed out twice|was moved to a new host|got a new dashboard|lost its cache|passed its review|"
    "was upgraded|sent too many logs|had a failing test|was released late|got a new certificate|"
    "dropped a column|hit its limit|was renamed|changed owner|ran out of disk"
)
GOODS = "kettle|desk lamp|router|office chair|water filter|monitor|printer|toaster|headset|tent"
CASES = (
    "ordered a|asked for an invoice for a|asked about delivery of a|reviewed a|compared prices for a|"
    "reported a scratch on a|paid by card for a|asked for the manual of a|got a voucher for a|registered a"
)
LIKES = "prefers|dislikes|avoids|enjoys|wants more|is bored by"
THINGS = "jazz|crime novels|long emails|spicy soups|night trains|museums|podcasts|board games|camping|tables"
MONTHS = "January February March April May June July August September October November December"


def others(chance: random.Random) -> list[tuple[str, str]]:
    def pairs(first: str, second: str) -> list[tuple[str, str, str]]:
        return [
            (a, b, chance.choice(MONTHS.split())) for a, b in product(first.split("|"), second.split("|"))
        ]

    return [
        *(("fact", f"The user's {who} {what} in {month}.") for who, what, month in pairs(PEOPLE, DEEDS)),
        *(("fact", f"The {part} {what} in {month}.") for part, what, month in pairs(PARTS, EVENTS)),
        *(("fact", f"The customer {what} {item} in {month}.") for what, item, month in pairs(CASES, GOODS)),
        *(("preference", f"The user {how} {what} in {month}.") for how, what, month in pairs(LIKES, THINGS)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embeddings", action="store_true")
    options, chance, standin = parser.parse_args(), random.Random(0), StandIn(thinking=False)
    written = [*((kind, text) for kind, text, _ in ASKED), *others(chance)]
    chance.shuffle(written)
    with (
        tempfile.TemporaryDirectory() as folder,
        Refold(Path(folder, "store.db"), "ann", embeddings=options.embeddings) as rf,
    ):
        for kind, text in written:
            rf.remember(text, kind)
        assert len(rf.records()) == RECORDS
        client = rf.wrap(anthropic.Anthropic(api_key="dummy", http_client=httpx2.Client(transport=standin)))

        def arrives(record: str, *turns: str) -> bool:
            history: list[dict[str, str]] = []
            for turn in turns:
                history.append({"role": "user", "content": turn})
                reply = client.messages.create(model="claude-sonnet-5", max_tokens=100, messages=history)
                history.append({"role": "assistant", "content": reply.content[0].text})
            return record.replace('"', '\\"').encode() in standin.calls[-1].content

        for title, opening in (("as the first message", ()), ("after a greeting", ("Hi!",))):
            found = sum(arrives(text, *opening, question) for _, text, question in ASKED)
            print(f"{title:<24}{found} of {len(ASKED)}, {found / len(ASKED):.0%}")
        times = []
        for _, _, question in ASKED:
            start = time.thread_time()
            briefing.opening(rf.engine.memory, "ann", question)
            times.append(1000 * (time.thread_time() - start))
        print(f"a session's briefing takes {statistics.median(times):.1f} ms of CPU")


if __name__ == "__main__":
    main()
