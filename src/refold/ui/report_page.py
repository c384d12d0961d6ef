"""What `refold report` says: the sessions that refold managed, against those that were held out."""

from starlette.responses import Response

from refold.figures import TimeRange
from refold.reports import holdout, holdout_words
from refold.ui.site import PageRequest, Site


def show(site: Site, asked: PageRequest) -> Response:
    found = holdout.report(site.database, asked.scope, TimeRange())
    return site.render("report.html", found=found, words=holdout_words, scope=asked.scope)
