"""A word finds its other forms, and no unrelated word. The sentences are model-written."""

import pytest

# For each language: sentences, each with the queries that must find it and nothing else.
LANGUAGES = {
    "German": {
        "Die Rechnungen sind noch nicht bezahlt": ["Rechnung", "Wo ist meine Rechnung?"],
        "Wir haben zwei Häuser in Köln besichtigt": ["Haus", "Häusern"],
        "Drei Kinder spielen draussen": ["Kind", "Kindern"],
    },
    "French": {
        "Les chevaux sont dans le pré": ["cheval", "Où est le cheval ?"],
        "Nous avons réservé une chambre": ["réserver", "réservations", "chambres"],
    },
    "Spanish": {
        "Las canciones están en el disco": ["canción", "cancion"],
        "Compramos los billetes ayer": ["comprar", "¿Quién compró el billete?"],
    },
    "Italian": {
        "Le fatture sono nella cartella": ["fattura"],
        "Ho prenotato un albergo": ["prenotare", "prenotiamo"],
    },
    "Portuguese": {
        "As encomendas não chegaram": ["encomenda", "chegar"],
        "Eu paguei os impostos": ["imposto"],
    },
    "Dutch": {"De boeken liggen op tafel": ["boek"], "Ik heb twee fietsen": ["fiets"]},
    "Swedish": {"Bilarna står på gatan": ["bil", "bilen"], "Jag har två hundar": ["hund"]},
    "Finnish": {"Asun isossa talossa": ["talo"], "Kirjat ovat pöydällä": ["kirja"]},
    "Turkish": {"Kitaplar masada ve çok eski": ["kitap"], "Bu faturaları ödedim": ["fatura"]},
    "Russian": {"Мы оплатили счета вчера": ["счёт", "оплатить"], "Красные машины стоят": ["красная машина"]},
    "Greek": {"Οι δρόμοι είναι εδώ": ["δρόμος"], "Οι λογαριασμοί πληρώθηκαν": ["λογαριασμός"]},
    "Arabic": {"اشتريت كِتَاب التاريخ": ["كتاب", "الكتاب"], "السيارات في الشارع": ["سيارة"]},
    "Hindi": {
        "यह काम आज होगा": ["काम", "कामों"],
        "कीमा ताज़ा है": ["कीमा"],
        "लड़कियों ने किताबें पढ़ीं": ["किताब", "लड़की"],
        "पानी कम है": ["पानी"],
    },
    "Tamil": {"புத்தகங்கள் இங்கே": ["புத்தகம்"], "வீடு பெரியது": ["வீடு"]},
    "Hebrew": {"קניתי סֵפֶר חדש": ["ספר"], "הבית גדול": ["גדול"]},
    "Japanese": {"請求書を送りました": ["請求書"], "猫が好きです": ["猫"]},
}


@pytest.mark.parametrize("scope", ["team", ""])
def test_a_word_finds_its_forms_among_all_the_languages(index, log, scope):
    sentences = {text: queries for language in LANGUAGES.values() for text, queries in language.items()}
    written = log.add_apart(*sentences, scope=scope)
    found = {
        query: [item.text for item in index.search(query, scope, ancestors=written)]
        for queries in sentences.values()
        for query in queries
    }
    assert found == {query: [text] for text, queries in sentences.items() for query in queries}


def test_a_name_is_found_whatever_the_language_around_it(index, log):
    written = log.add_apart("Wir starten den Dienst mit Docker", "We start it with Docker", "The dock is wet")
    assert {item.entry_id for item in index.search("How do we use Docker?", "team")} == set(written[:2])


def test_foreign_stems_do_not_join_english_words(index, log):
    log.add_apart("Las casas son muy viejas", "I sold the car", "Take care")
    assert [item.text for item in index.search("care", "team")] == ["Take care"]
