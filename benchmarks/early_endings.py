"""The most that refold adds to the bill of a session that ends early.

python benchmarks/early_endings.py FOLDER [--model MODEL]

A replay sees no future, so the bill of a session that is cut off is the sum of its first calls.
"""

import argparse
from itertools import accumulate
from pathlib import Path

from refold.replay.compare import refold_manager
from refold.replay.player import DEFAULT_MODEL, replay
from refold.replay.transcripts import find_transcripts, read_transcript

ENDINGS = {"a tenth": 0.1, "a quarter": 0.25, "half": 0.5, "the end": 1.0}


def running_bill(result):
    return list(accumulate(played.dollars + played.lookup_dollars for played in result.calls))


def ratios(path, model):
    """refold's bill over the unmanaged one, after each call."""
    transcript = read_transcript(path)
    with refold_manager() as manager:
        managed = running_bill(replay(transcript, manager, model=model))
    return [
        own / bare for own, bare in zip(managed, running_bill(replay(transcript, model=model)), strict=True)
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    arguments = parser.parse_args()
    found = {path.name: ratios(path, arguments.model) for path in find_transcripts([arguments.folder])}
    print(f"The worst of {len(found)} sessions, cut off at")
    for label, share in ENDINGS.items():
        ratio, name = max((each[max(int(len(each) * share), 1) - 1], name) for name, each in found.items())
        print(f"  {label:10} {ratio:.3f}  {name}")
    ratio, name = max((max(each), name) for name, each in found.items())
    print(f"  {'any call':10} {ratio:.3f}  {name}")
