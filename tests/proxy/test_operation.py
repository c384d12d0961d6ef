"""Health, metrics, the log, retention, shutdown and secrecy."""

import signal
import socket
import subprocess
import threading
import time

import httpx2
import pytest

from refold import InvalidInput, Refold, StoreError
from refold.proxy.app import Proxy
from refold.proxy.server import Server
from refold.proxy.settings import LocalCatalog, Settings, read_prices
from refold.replay.standin.server import serve
from tests.proxy.processes import REFOLD, refold_serve
from tests.proxy.support import KEY, MESSAGE, STREAMERS, Altered, eventually, http, post_message, stream_text
from tests.store.traces import readable_in


def test_health_tells_of_a_failing_store(start_proxy, refold):
    url = start_proxy()
    assert http.get(f"{url}/health").json() == {"status": "ok", "mode": "fold"}

    with refold.engine.database.write() as connection:
        connection.exec_driver_sql("DROP TABLE counters")

    assert http.get(f"{url}/health").json()["status"] == "degraded"
    assert post_message(url).status_code == 200


def test_metrics_count_calls_and_name_no_scope(start_proxy, visits):
    url = start_proxy()
    post_message(url, {"x-refold-scope": "private-name"})
    http.get(f"{url}/v1/unknown")
    eventually(lambda: len(visits) == 2)

    page = http.get(f"{url}/metrics").text

    assert 'refold_requests_total{managed="yes",status="200"} 1.0' in page
    assert 'refold_requests_total{managed="no",status="404"} 1.0' in page
    assert f'refold_tokens_total{{kind="output",model="claude-sonnet-5"}} {visits[0].tokens.output}.0' in page
    assert "refold_open_requests 0.0" in page
    assert "private-name" not in page


def test_retention_deletes_only_idle_sessions(start_proxy, refold, tmp_path):
    with Refold(tmp_path / "refold.db", "team", clock=lambda: time.time() - 7_200) as earlier:
        old = earlier.ingest([{"role": "user", "content": "An old conversation."}])[0]
    with Refold(tmp_path / "refold.db", "team") as now:
        new = now.ingest([{"role": "user", "content": "A new conversation."}])[0]

        url = start_proxy(retain_seconds=3_600)
        eventually(lambda: "refold_pruned_sessions_total 1.0" in http.get(f"{url}/metrics").text)

        assert "A new conversation." in str(now.read(new))
        with pytest.raises(LookupError):
            now.read(old)


def test_a_store_that_cannot_be_opened_stops_the_start(tmp_path):
    (tmp_path / "damaged.db").write_text("not a database" * 100)

    with Refold(tmp_path / "damaged.db") as refold, pytest.raises(StoreError):
        Server(Proxy(refold.engine, Settings()))


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InvalidInput, match="cannot listen"):
        Server(Proxy(None, Settings(port=taken.getsockname()[1])))


def test_prices_and_a_window_for_a_local_model(tmp_path):
    (path := tmp_path / "prices.toml").write_text('["smol"]\ninput = 2\noutput = 4\n')
    catalog = LocalCatalog(read_prices(path), 4_096)
    assert (catalog.window("any name"), catalog.rates("smol").output) == (4_096, 4e-6)

    path.write_text("[smol]\ninput = 2\n")
    with pytest.raises(InvalidInput, match="needs both"):
        read_prices(path)


def test_sigterm_lets_an_open_stream_finish(standin, tmp_path):
    may_finish = threading.Event()

    def hold(chunks):
        yield next(chunks)
        assert may_finish.wait(30)
        yield from chunks

    def is_listening(url):
        try:
            return http.get(f"{url}/health").is_success
        except httpx2.TransportError:
            return False

    with (
        serve(Altered(standin, hold)) as upstream,
        refold_serve(tmp_path, "--anthropic-upstream", upstream) as served,
        http.stream(
            "POST", f"{served.url}/v1/messages", json=MESSAGE | {"stream": True}, headers=KEY
        ) as reply,
    ):
        served.process.send_signal(signal.SIGTERM)
        eventually(lambda: not is_listening(served.url))
        may_finish.set()

        assert b"message_stop" in reply.read()
        assert served.process.wait(30) == 0

    assert "claude-sonnet-5  session " in served.log.read_text()


def test_a_stream_that_outlasts_the_drain_gets_an_error_and_is_billed(standin, tmp_path):
    stopped = threading.Event()

    def hold(chunks):
        yield next(chunks)
        stopped.wait(30)

    with (
        serve(Altered(standin, hold)) as upstream,
        refold_serve(tmp_path, "--anthropic-upstream", upstream, "--drain", "1s") as served,
        http.stream(
            "POST", f"{served.url}/v1/messages", json=MESSAGE | {"stream": True}, headers=KEY
        ) as reply,
    ):
        served.process.send_signal(signal.SIGTERM)
        code = served.process.wait(20)
        stopped.set()

        assert code == 0
        assert b"the proxy is stopping" in reply.read()

    assert "Traceback" not in served.log.read_text()
    with Refold(tmp_path / "refold.db") as refold:
        (call,) = refold.calls(refold.sessions()[0])
    assert call.passes


def test_no_marked_key_reaches_the_store_the_log_or_an_export(standin, tmp_path):
    key, token = "sk-ant-MARKED-key", "MARKED-token-" + "0" * 20
    (tokens := tmp_path / "tokens.toml").write_text(f'[ann]\ntoken = "{token}"\nscopes = ["ann"]')
    (folder := tmp_path / "proxy").mkdir()
    with standin.serve() as upstream:
        options = ["--anthropic-upstream", f"{upstream}?key=MARKED", "--openai-upstream", upstream]
        with refold_serve(folder, "--tokens", tokens, *options) as served:
            url, keys = f"{served.url}/token/{token}", {"x-api-key": key, "cookie": key, "api-key": key}
            for dialect in STREAMERS:
                assert stream_text(dialect, url, key) == "OK"
            assert post_message(url, keys, model="a\n\x1b[2Jb").status_code == 200
            assert post_message(f"{served.url}/token/MARKED-wrong", keys).status_code == 401
            assert http.get(f"{url}/v1/models?key={key}", headers=keys).status_code == 404
            assert http.post(f"{url}/v1/messages", content=b"{", headers=keys).status_code == 400
            (folder / "metrics").write_text(http.get(f"{url}/metrics").text)
            eventually(lambda: "400 " in served.log.read_text().splitlines()[-1])
            served.process.kill()  # leaves the write-ahead log to be searched too

    assert key in str(standin.calls[0].headers.raw)
    written = readable_in(folder.iterdir())
    exported = subprocess.check_output([REFOLD, "export", "--store", folder / "refold.db"])
    assert b"Hello." in written
    assert b"Hello." in exported
    assert b"MARKED" not in written + exported
    assert "a\\n\\x1b[2Jb" in served.log.read_text()
