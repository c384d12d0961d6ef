import pytest

from refold import InvalidInput
from refold.proxy.access import Grant, read_grants
from refold.proxy.app import Proxy
from refold.proxy.failures import ProxyError
from refold.proxy.server import Server
from refold.proxy.settings import Settings
from tests.proxy.support import KEY, MESSAGE, eventually, http, post_message

TOKEN = "ann-" + "7" * 30
ANN = Grant(TOKEN, ("acme/ann",))


def test_web_pages_are_kept_out(start_proxy, standin):
    url = start_proxy(allowed_hosts=["refold.internal"], allowed_origins=["app://editor"])
    statuses = {
        ("host", "rebound.example"): 403,
        ("host", "127.0.0.1.example"): 403,
        ("origin", "https://page.example"): 403,
        ("origin", "null"): 403,
        ("host", "localhost:1"): 200,
        ("host", "[::1]:1"): 200,
        ("host", "Refold.Internal"): 200,
        ("origin", "app://editor"): 200,
    }

    assert {header: post_message(url, [header]).status_code for header in statuses} == statuses
    assert len(standin.calls) == 4


def test_it_will_not_listen_beyond_loopback_without_tokens():
    with pytest.raises(InvalidInput, match="needs access tokens"):
        Server(Proxy(None, Settings(host="0.0.0.0")))


def test_only_health_answers_without_a_token(start_proxy, standin):
    url = start_proxy(grants=[ANN])

    assert post_message(url).status_code == 401
    assert post_message(url, {"x-refold-token": TOKEN + "8"}).status_code == 401
    assert post_message(f"{url}/token/wrong").status_code == 401
    assert http.get(f"{url}/v1/models").status_code == http.get(f"{url}/metrics").status_code == 401
    assert http.get(f"{url}/health").status_code == 200
    assert standin.calls == []


@pytest.mark.parametrize(
    ("prefix", "headers"),
    [(f"/token/{TOKEN}", {}), ("", {"x-refold-token": TOKEN}), ("", {"openai-project": f"refold:{TOKEN}:"})],
    ids=["path", "header", "project"],
)
def test_a_token_gives_its_scope_and_never_goes_upstream(start_proxy, standin, visits, prefix, headers):
    assert post_message(start_proxy(grants=[ANN]) + prefix, headers).status_code == 200

    assert eventually(lambda: visits)[0].report.scope == "acme/ann"
    assert standin.calls[0].path == "/v1/messages"
    assert TOKEN not in str(standin.calls[0].headers.raw)


def test_a_second_scope_header_does_not_slip_through(start_proxy, visits):
    headers = [*KEY.items(), ("x-refold-scope", "acme/ann"), ("x-refold-scope", "acme/bob")]

    http.post(f"{start_proxy(grants=[ANN])}/token/{TOKEN}/v1/messages", json=MESSAGE, headers=headers)

    assert eventually(lambda: visits)[0].report.scope == "acme/ann"


def test_a_scope_need_not_be_ascii(start_proxy, visits):
    url = start_proxy(grants=[Grant(TOKEN, ("équipe/*",))])

    post_message(f"{url}/token/{TOKEN}", {"x-refold-scope": "équipe/zoë".encode()})

    assert eventually(lambda: visits)[0].report.scope == "équipe/zoë"


@pytest.mark.parametrize(
    ("scopes", "asked", "given"),
    [(("a", "b"), None, "a"), (("a", "b"), "b", "b"), (("a/*",), "a/x/y", "a/x/y"), (("*",), None, None)],
)
def test_scopes_that_a_token_may_use(scopes, asked, given):
    assert Grant(TOKEN, scopes).scope_for(asked) == given


@pytest.mark.parametrize(
    ("scopes", "asked"),
    [(("a",), "a/x"), (("a/x",), "a"), (("a/*",), "a"), (("a/*",), "ab/x"), (("a/*",), None), (("a",), "")],
)
def test_scopes_that_it_may_not(scopes, asked):
    with pytest.raises(ProxyError):
        Grant(TOKEN, scopes).scope_for(asked)


@pytest.mark.parametrize(
    "text",
    [
        "",
        '[ann]\ntoken = "short"\nscopes = ["a"]',
        f'[ann]\ntoken = "{TOKEN}"\nscopes = []',
        f'[ann]\ntoken = "{TOKEN}"\nscope = "a"',
        f'[ann]\ntoken = "{TOKEN}"\nscopes = ["a"]\n[bob]\ntoken = "{TOKEN}"\nscopes = ["b"]',
        f"token = {TOKEN}",
    ],
)
def test_a_bad_tokens_file_is_refused_without_quoting_a_token(tmp_path, text):
    (path := tmp_path / "tokens.toml").write_text(text)

    with pytest.raises(InvalidInput) as raised:
        read_grants(path)
    assert TOKEN not in str(raised.value)


def test_metrics_take_a_bearer_token_but_a_model_call_does_not(start_proxy):
    url, bearer = start_proxy(grants=[ANN]), {"authorization": f"Bearer {TOKEN}"}
    of_a_balancer = {"authorization": "Bearer other"}

    assert "refold_" in http.get(f"{url}/metrics", headers=bearer).raise_for_status().text
    assert http.get(f"{url}/metrics", headers=of_a_balancer).status_code == 401
    assert http.get(f"{url}/metrics", headers=of_a_balancer | {"x-refold-token": TOKEN}).status_code == 200
    assert post_message(url, bearer).status_code == 401
