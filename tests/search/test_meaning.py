"""Embeddings, with a stand-in for the model that knows two subjects."""

import sys
from contextlib import closing

import pytest
import sqlalchemy as sa

from refold.errors import InvalidInput, RefoldError
from refold.memory import briefing
from refold.memory.scoped import ScopedMemory
from refold.memory.search.index import Index
from refold.memory.service import Memory
from refold.store.index_schema import vectors

np = pytest.importorskip("numpy")
encoder = pytest.importorskip("refold.memory.search.encoder")
meaning = pytest.importorskip("refold.memory.search.meaning")


class Subjects:
    def __init__(self):
        self.encoded = []

    def encode(self, text):
        self.encoded.append(text)
        subject = 1 if "puppy" in text or "pet" in text else 2
        return np.random.default_rng(subject).normal(size=encoder.DIMENSIONS).astype(np.float32)


@pytest.fixture
def model(monkeypatch):
    model = Subjects()
    monkeypatch.setattr(encoder, "load", lambda: model)
    return model


@pytest.fixture
def index(database, model):
    index = Index(database, embeddings=True)
    yield index
    index.close()


def ids(found):
    return [item.entry_id for item in found]


def test_passages_are_found_by_meaning_as_they_arrive(index, log, monkeypatch):
    monkeypatch.setattr(meaning, "_RESCORED", 5)
    first = log.add("our puppy")
    log.add_apart(*(f"invoice {number}" for number in range(40)))
    assert ids(index.search("pet", "team")) == first
    second = log.add("another puppy", at=9.0)
    assert ids(index.search("pet", "team")) == second + first
    assert ids(index.search("pet", "team", since=9.0)) == second


def test_meaning_keeps_to_the_scope_and_the_branch(index, log):
    mine = log.add("my puppy", scope="")
    for scope in ("", "other"):
        log.add("their puppy", scope=scope)
        index.catch_up(scope)
    log.add("invoice")
    assert ids(index.search("pet", "", ancestors=mine)) == mine
    assert index.search("pet", "team") == []


def test_a_models_request_leaves_embedding_to_the_background(index, log, model, monkeypatch):
    requested = []
    monkeypatch.setattr(index, "catch_up_soon", requested.append)
    mine = log.add("my puppy")
    assert ids(index.search("puppy", "team", ancestors=mine)) == mine
    assert "my puppy" not in model.encoded
    assert requested == ["team"]


def test_a_long_entry_is_embedded_once_and_its_vectors_are_removed_with_it(database, index, log, model):
    written = log.add("\n".join(f"puppy {number} " + "x " * 150 for number in range(70)))
    index.catch_up("team")
    index.catch_up("team")
    assert len(model.encoded) == 70
    assert ids(index.search("pet", "team")) == written
    with database.write() as connection:
        index.remove(connection, written)
        assert connection.execute(sa.select(vectors)).all() == []
    assert index.search("pet", "team") == []


def test_a_missing_model_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("REFOLD_EMBEDDING_MODEL", str(tmp_path))
    with pytest.raises(RefoldError, match="REFOLD_EMBEDDING_MODEL"):
        encoder.load.__wrapped__()


def test_a_missing_extra_is_named(database, monkeypatch):
    monkeypatch.setitem(sys.modules, "refold.memory.search.meaning", None)
    with pytest.raises(
        InvalidInput, match=r"`embeddings` extra.*pipx install --force './refold\[embeddings]'"
    ):
        Index(database, embeddings=True)


def test_speakers_names_are_left_out_of_what_is_embedded(index, log, model):
    log.add("Ann: my puppy")
    index.search("Did Ann walk Ann's pet with Bob?", "team")
    assert model.encoded == ["my puppy", "Did I walk my pet with Bob?"]


def test_records_are_found_and_briefed_by_meaning(database, model):
    with closing(Memory(database, embeddings=True)) as memory:
        acme = ScopedMemory(memory, "acme")
        puppy = acme.remember("Our puppy is Biscuit.")
        for number in range(60):
            acme.remember(f"Invoice{number} is paid{number}.")
        assert [(hit.ref, hit.match) for hit in acme.recall("pet")] == [(puppy.id, "meaning")]
        assert puppy.id in briefing.opening(memory, "acme", "A toy for my pet?").records
        assert acme.recall("pet", scope="acme/ann") != acme.recall("pet", scope="other") == []
        acme.forget(puppy)
        assert acme.recall("pet") == []


def test_automatic_recall_does_not_wait_for_vectors(index, log, model, monkeypatch):
    monkeypatch.setattr(index, "catch_up_soon", lambda scope: None)
    written = log.add("our puppy")
    assert ids(index.search("puppy", "team", not_session="new")) == written
    assert "our puppy" not in model.encoded
