"""Running the examples of `docs/frameworks.md` as they are written."""

import re
from pathlib import Path

_PAGE = Path(__file__).resolve().parents[2] / "docs" / "frameworks.md"


def run_example(heading, **names):
    """Returns the example's variables."""
    section = _PAGE.read_text().split(f"\n## {heading}\n")[1]
    exec(compile(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], heading, "exec"), names)
    return names
