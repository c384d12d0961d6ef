"""A web app that uses its store at import, as gunicorn's --preload then does before it forks."""

import json
import os

from refold import Refold

rf = Refold()
rf.remember("Written at start-up.", scope="start")


def app(environ, start_response):
    tenant, number = environ["PATH_INFO"].strip("/").split("/")
    rf.remember(f"Fact {number} of {tenant}.", scope=tenant)
    start_response("200 OK", [("content-type", "application/json")])
    return [json.dumps([os.getpid(), [record.text for record in rf.records(scope=tenant)]]).encode()]
