"""The peak memory of `refold serve` under bodies at its default --max-body. Linux only.

Run from the project's root: python -m benchmarks.proxy_memory
"""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from refold.proxy.footprint import footprint
from refold.proxy.room import Room
from refold.proxy.settings import MOST_BODY_BYTES
from refold.replay.standin.server import serve
from tests.proxy import heavy
from tests.proxy.processes import refold_serve
from tests.proxy.support import KEY, http

CAPACITY = Room(MOST_BODY_BYTES).capacity
SAMPLE = 4_000_000


def largest_taken(shape):
    """The limit, or a little under the size at which this shape is refused for its memory."""
    per_byte = footprint(heavy.body(shape, SAMPLE), "messages", 10**12) / SAMPLE
    if per_byte < 9:
        return MOST_BODY_BYTES
    return int(0.99 * CAPACITY / per_byte)


def measure(label, bodies, upstream):
    def post(body):
        return http.post(f"{served.url}/v1/messages", content=body, headers=KEY, timeout=600).status_code

    with (
        tempfile.TemporaryDirectory() as folder,
        refold_serve(Path(folder), "--anthropic-upstream", upstream) as served,
        ThreadPoolExecutor(len(bodies)) as pool,
    ):
        statuses = list(pool.map(post, bodies))
        print(
            f"{label}, {len(bodies[0]) / 1e6:.0f} MB: {statuses}, peak {served.peak_memory() / 1e6:.0f} MB",
            flush=True,
        )


if __name__ == "__main__":
    with serve(heavy.accepts_anything) as url:
        for name in heavy.SHAPES:
            measure(name, [heavy.body(name, largest_taken(name))], url)
        measure(
            "six at once", [heavy.body("written files", MOST_BODY_BYTES, f"Task {n}.") for n in range(6)], url
        )
