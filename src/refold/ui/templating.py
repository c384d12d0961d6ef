"""The templates of the inspector and of the audit's report, in which users' text stays text."""

from importlib.resources import files

import jinja2

from refold.ui import formats


def environment() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("refold.ui"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=formats.visible,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters.update(formats.FILTERS)
    return templates


def stylesheet(*more: str) -> str:
    sheets = ("base.css", "parts.css", "chart.css", *more)
    return "".join((files("refold.ui") / "static" / name).read_text("utf-8") for name in sheets)
