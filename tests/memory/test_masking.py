import base64
import hashlib

import pytest

from refold.memory.masking import MASK, mask, mask_json, rules_by_keyword
from tests.memory.support import GITHUB_TOKEN

NOISE = base64.b64encode(hashlib.shake_256(b"not a key").digest(1_200)).decode()
WORD = NOISE.replace("/", "").replace("+", "")
KEY_LINES = "\n".join(NOISE[start : start + 64] for start in range(0, 1_600, 64))


@pytest.mark.parametrize(
    ("before", "secret", "after"),
    [
        ("token ", GITHUB_TOKEN, ", then"),
        ("(", "sk-ant-" + f"api03-{WORD[:93]}AA", ")"),
        ("key: ", "sk-" + f"proj-{WORD[:40]}", ""),
        ("aws ", "AKIA" + "Z7Q2MVB5LR4TW3YC", " id"),
        ("export DB_PASSWORD=", "h7Gq92kLx0Pz4Tw", "\n"),
        ("postgresql://app:", "hunter2", "@db/main"),
        ("Authorization: Bearer ", WORD[:30], "\r\n"),
        ("", "-----BEGIN RSA " + f"PRIVATE KEY-----\n{KEY_LINES}\n-----END RSA PRIVATE KEY-----", " ok"),
        ("the middle of a key:\n", KEY_LINES, ""),
        ("the middle of a key:\r\n", KEY_LINES.replace("\n", "\r\n"), "\r\n--end--"),
        ("curl -s \\\r\n  https://example.com \\\r\n  -u ", f"ann:{WORD[:20]}", " -v"),
        ("curl -d " + "x" * 9_000 + " \\\n  -H 'X-Key: ", WORD[:30], "' -v"),
    ],
    ids=range(12),
)
def test_credentials_are_masked(before, secret, after):
    assert mask(before + secret + after) == before + MASK + after


@pytest.mark.parametrize(
    "text",
    [
        "The password policy and the API key rotation are documented elsewhere.",
        "api_key = settings.ANTHROPIC_API_KEY",
        "return s.collectVisibleReferences(ctx)",
        "token = self.next_token_v2()",
        "commit 9c4d3f5a81be07d2c6a4f1903b7e5d28c0a6f413, https://example.com:8080/a@b",
        "[9d608406c9f2] record: decision, 2026-03-01",
        "\n".join(hashlib.sha256(bytes(n)).hexdigest() for n in range(4)),
    ],
    ids=range(7),
)
def test_code_and_prose_are_left_alone(text):
    assert mask(text) == text


def test_a_part_of_a_text_is_masked_by_its_whole():
    text = f"use {GITHUB_TOKEN} now"
    assert (mask(text, 0, 24), mask(text, 24)) == (f"use {MASK}", f"{MASK} now")


@pytest.mark.parametrize("newline", ["\n", "\\n"])
def test_every_part_of_a_private_key_is_masked(newline):
    text = ("-----BEGIN " + f"PRIVATE KEY-----\n{KEY_LINES}\n-----END PRIVATE KEY-----").replace(
        "\n", newline
    )
    assert {mask(text, start, start + 100) for start in range(30, 1_500, 77)} == {MASK}


def test_in_json_a_fields_name_counts_and_opaque_data_is_kept():
    image = {"type": "base64", "data": KEY_LINES}
    original = {"input": {"api_key": "h7Gq92kLx0Pz4Tw", "n": 1}, "source": image, "signature": GITHUB_TOKEN}
    assert mask_json([original]) == [original | {"input": {"api_key": MASK, "n": 1}}]


def test_every_rule_of_the_installed_set_compiles():
    rules = {rule for group in rules_by_keyword().values() for rule in group}
    assert len({rule.regex for rule in rules}) > 200
