import pytest

from refold import InvalidInput
from refold.proxy.upstreams import Upstreams

ANTHROPIC = {"anthropic-version": "2023-06-01"}


@pytest.mark.parametrize(
    ("path", "headers", "url"),
    [
        ("/v1/messages", {}, "https://api.anthropic.com/v1/messages"),
        ("/v1/chat/completions", ANTHROPIC, "https://api.openai.com/v1/chat/completions"),
        ("/responses", {}, "https://api.openai.com/v1/responses"),
        ("/v1/responses", {"chatgpt-account-id": "a"}, "https://chatgpt.com/backend-api/codex/responses"),
        ("/v1/models", {}, "https://api.openai.com/v1/models"),
        ("/v1/models", ANTHROPIC, "https://api.anthropic.com/v1/models"),
        ("/v1/models", {"authorization": "Bearer sk-ant-1"}, "https://api.anthropic.com/v1/models"),
        ("/api/hello", {}, "https://api.anthropic.com/api/hello"),
        ("/to/anthropic/v1/models", {}, "https://api.anthropic.com/v1/models"),
        ("/to/openai/models", ANTHROPIC, "https://api.openai.com/v1/models"),
        ("//other.example/x", {}, "https://api.openai.com/v1//other.example/x"),
    ],
)
def test_the_default_upstreams(path, headers, url):
    assert Upstreams().url(path, b"", headers) == url


@pytest.mark.parametrize(
    ("base", "url"),
    [
        ("http://local.test:8080", "http://local.test:8080/v1/responses?a=1"),
        ("http://local.test:8080/v1/", "http://local.test:8080/v1/responses?a=1"),
        (
            "https://gateway.test/team/openai?version=2",
            "https://gateway.test/team/openai/responses?version=2&a=1",
        ),
    ],
)
def test_an_openai_upstream_is_written_as_its_sdk_takes_it(base, url):
    assert Upstreams(openai=base).url("/v1/responses", b"a=1", {}) == url


@pytest.mark.parametrize("given", [{"anthropic": "http://only.test"}, {"openai": "http://only.test"}])
def test_an_unknown_path_goes_to_the_only_upstream_given(given):
    assert Upstreams(**given).url("/props", b"", {}) == "http://only.test/props"


@pytest.mark.parametrize("base", ["local.test:8080", "ftp://local.test", "http://", "https://me:word@a.test"])
def test_a_bad_upstream_is_refused(base):
    with pytest.raises(InvalidInput):
        Upstreams(anthropic=base)
