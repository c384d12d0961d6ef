import base64
import hashlib
import json
import random
import subprocess
import sys
import uuid

import pytest

from refold.memory import exporting
from refold.memory.masking import MASK, mask, mask_json
from tests.memory.support import GITHUB_TOKEN, Agent, tool_round, user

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
        ('password: "', "kQz9Xv!#$BnRtYwLpM7%4", '"'),
        ("API_KEY=", "kQzXvBnRtYwLpMdF7HgJsCaEuIoVbNxZ", ""),
        ("größer 日本 \ud83d \0\0 ", "glpat-" + WORD[:20], " é"),
        ("use ", "hf_" + "tcdtqsmfeingsxyzbpvmwulmqfrxbqcziu", " here"),
        ("the middle of a key:\r\n", KEY_LINES.replace("\n", "\r\n"), "\r\n--end--"),
        ("curl -s \\\r\n  https://example.com \\\r\n  -u ", f"ann:{WORD[:20]}", " -v"),
        ("curl -d " + "x" * 9_000 + " \\\n  -H 'X-Key: ", WORD[:30], "' -v"),
        ("the middle of a key:\n", KEY_LINES, ""),
    ],
    ids=range(16),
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


WRAPPINGS = {
    "escaped newline": lambda text: json.dumps({"output": f"keys:\n{text}\n"}),
    "nested": lambda text: json.dumps({"output": json.dumps({"log": json.dumps([f"é\t{text}"])})}),
    "colour": lambda text: f"found \x1b[32m{text}\x1b[0m",
    "colour in JSON": lambda text: json.dumps(f"\x1b[1;31m{text}\x1b[0m"),
    "colour inside": lambda text: f"{text[:6]}\x1b[m\x1b[K{text[6:]}",
}
SECRETS = [GITHUB_TOKEN, "sk-ant-" + f"api03-{WORD[:93]}AA", "AKIA" + "Z7Q2MVB5LR4TW3YC"]
SECRETS += [f'"api_key": "{WORD[:32]}"', "4111111111111111", "DE89370400440532013000"]


@pytest.mark.parametrize("wrap", WRAPPINGS.values(), ids=WRAPPINGS)
def test_no_encoding_takes_a_secret_into_another_session_or_an_export(memory, wrap):
    for number, secret in enumerate(SECRETS):
        output = f"heron{number} {wrap(secret)} tail"
        owner = Agent(memory, "acme", [user(f"Look {number}."), *tool_round(output)])
        other = Agent(memory, "acme", [user("Another session.")])
        shown = [other.recall(query=f"heron{number}").text, other.recall(ref=owner.refs[-1]).text]
        shown += [b"".join(export(memory)).decode() for export in (exporting.json_lines, exporting.markdown)]
        part = secret.strip('"')[-10:]
        assert all(part not in text and "masked]" in text and " tail" in text for text in shown), secret
        assert part in owner.recall(ref=owner.refs[-1]).text


@pytest.mark.parametrize(
    ("kind", "before", "number"),
    [
        ("card number", "", "4111 1111 1111 1111"),
        ("card number", "in 2026 ", "5555 5555 5555 4444"),
        ("card number", "", "2223-0031-2200-3222"),
        ("card number", "amex:", "3782 822463 10005"),
        ("card number", "7,", "6011111111111117"),
        ("IBAN", "", "GB82 WEST 1234 5698 7654 32"),
        ("IBAN", "", "BE68 5390 0754 7034"),
        ("national id", "", "536-90-4399"),
        ("national id", '"ssn": "', "536904399"),
        ("national id", "", "390.533.447-05"),
        ("national id", "身份证", "360426199101010071"),
        ("national id", "", "54362315K"),
        ("national id", "My Aadhaar number is ", "2341 2341 2346"),
    ],
)
def test_personal_numbers_are_masked(kind, before, number):
    assert mask(f"{before}{number} THEN more.") == f"{before}[{kind} masked] THEN more."


def test_ordinary_numbers_stay():
    chance = random.Random(0)
    texts = ["4111 1111 1111 1112", "DE88370400440532013000", "390.533.447-06", "000-12-3456", "536904399"]
    for _ in range(300):
        now = chance.randrange(10**18, 2 * 10**18)
        texts += [
            f"{now} {now // 1_000} {now // 10**6} {chance.random()} {uuid.UUID(int=chance.getrandbits(128))}"
        ]
        texts += [f"2026{chance.randrange(10**10):010} +1 415-555-{chance.randrange(10**4):04} 2026-03-01"]
    assert [text for text in texts if mask(text) != text] == []


def test_a_tools_input_is_masked_whatever_its_fields_are_called():
    given = {"id": "536-90-4399", "card": 4111111111111111}
    masked = {"id": "[national id masked]", "card": "[card number masked]"}
    assert mask_json({"input": given}) == {"input": masked}
    assert json.loads(mask_json({"arguments": json.dumps(given)})["arguments"]) == masked


def test_a_key_is_found_anywhere_in_a_long_text():
    assert mask(f"{'plain words ' * 80}{GITHUB_TOKEN}\n" * 100).count(MASK) == 100


def test_prose_loads_no_scanner_and_a_key_changes_no_warning_filter():
    program = f"""
import sys, warnings
from refold.memory.masking import mask
mask("Run tools/release_candidate_2.sh at 9c4d3f5a81be07d2c6a4f1903b7e5d28c0a6f413.")
assert "kingfisher_sdk" not in sys.modules
warnings.catch_warnings = warnings.simplefilter = warnings.filterwarnings = None
assert "masked" in mask("{GITHUB_TOKEN}")
"""
    subprocess.run([sys.executable, "-c", program], check=True)
