import re
import signal
import socket
import subprocess
import sys

import httpx2
import pytest

from refold import Refold
from refold.errors import InvalidInput, StoreError
from refold.ui.server import Inspector
from tests.ui.visitor import ORIGIN, TOKEN


@pytest.fixture
def record(store):
    with Refold(store, "shop") as refold:
        return refold.remember("We deploy on Tuesdays.")


@pytest.mark.parametrize("token", [None, "", "wrong", TOKEN[:-1], "tökén"])
def test_nothing_is_shown_or_changed_without_the_token(visitor, record, token):
    params = {} if token is None else {"token": token}
    for method, path in (("GET", "/"), ("GET", f"/refs/{record}"), ("POST", f"/refs/{record}/forget")):
        response = visitor.client.request(method, path, params=params)
        assert response.status_code == 403
        assert "refold ui" in response.text
        assert TOKEN not in response.text
    assert record.text in visitor.get(f"/refs/{record}").text


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:9000", 200), ("[::1]:8123", 200), ("other.example", 403), ("127.0.0.1.other.example", 403)],
)
def test_only_loopback_names_are_answered(visitor, host, status):
    assert visitor.client.get("/", params={"token": TOKEN}, headers={"host": host}).status_code == status


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://other.example"},
        {"origin": "http://127.0.0.1:9000"},
        {"origin": "null"},
        {"sec-fetch-site": "same-site"},
        {"origin": ORIGIN, "sec-fetch-site": "cross-site"},
    ],
)
def test_other_origins_cannot_write_even_with_the_token(visitor, record, headers):
    response = visitor.client.post(f"/refs/{record}/forget", params={"token": TOKEN}, headers=headers)
    assert response.status_code == 403
    assert record.text in visitor.get(f"/refs/{record}").text


def test_a_get_changes_nothing(visitor, record):
    assert visitor.get(f"/refs/{record}/pin").status == 405
    assert "Forget this record?" in visitor.get(f"/refs/{record}/forget").text
    assert "pinned" not in visitor.get(f"/refs/{record}").text


@pytest.mark.parametrize("path", ["/", "/nowhere", "/style.css"])
def test_responses_forbid_scripts_frames_and_caching(visitor, path):
    headers = visitor.client.get(path, params={"token": TOKEN}).headers
    policy = headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy
    assert not re.search("unsafe|script-src", policy)
    assert headers["cache-control"] == "no-store"
    assert "set-cookie" not in headers


def test_the_command_prints_a_working_address_and_stops_quietly(store):
    command = [sys.executable, "-c", "from refold.cli.app import main; main()", "ui", "--store", str(store)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[-1]
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[\w-]{24}", url)
            assert "No sessions yet" in httpx2.get(url, trust_env=False, timeout=30).text
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.communicate(timeout=30)[1] == ""


def test_a_busy_port_and_a_foreign_file_are_named_at_the_start(store):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InvalidInput, match="cannot listen"):
        Inspector(store, taken.getsockname()[1])
    notes = store.with_name("notes.txt")
    notes.write_text("not a database\n" * 100)
    with pytest.raises(StoreError, match=r"notes\.txt"):
        Inspector(notes)
