"""Which of Snowball's languages a text is in, judged by its commonest words, its letters and its endings.

A wrong guess costs little: it adds stems, and never takes a word's own term away.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from refold.memory.search.english import STOP_WORDS

# Stands for a text with no sign of any language, such as "drei Kinder".
UNKNOWN = "unknown"
LIKELIEST = ("german", "spanish", "french", "italian", "portuguese", "dutch")

# The stemmer that every word of a script gets, by the script's name in Unicode. Any other gets English.
BY_SCRIPT = {
    "CYRILLIC": "russian",
    "GREEK": "greek",
    "ARABIC": "arabic",
    "DEVANAGARI": "hindi",
    "TAMIL": "tamil",
    "ARMENIAN": "armenian",
}


class _Signs(NamedTuple):
    words: str
    letters: str = ""
    endings: str = ""


_SIGNS = {
    "basque": _Signs("eta da dira ez bat du dut hau baina ere zen dago zer nire", "", "arekin etan aren"),
    "catalan": _Signs("el la els les de del que és amb per una un són què meu aquest està", "çàèòï", "cions"),
    "czech": _Signs("je se na že jsem jsou byl ale jak pro ve co kde můj není od za", "ěřůčšžý"),
    "danish": _Signs("og er det en et ikke jeg til af på med den har som hvad min de fra", "æøå", "erne"),
    "dutch": _Signs(
        "de het een en van ik niet dat die zijn op te met voor mijn wat waar je er heb heeft naar ook aan",
        endings="heid heden lijk ingen tje",
    ),
    "esperanto": _Signs("la kaj estas mi de en ne al por kiu tio kun", "ĉĝĥĵŝŭ", "oj ojn"),
    "estonian": _Signs("ja ei et see oli kui ka ma mis aga minu kus ning", "õäöü"),
    "finnish": _Signs(
        "ja ei että se oli ovat olen mutta kun minä mikä missä tämä minun myös", "äö", "ssa ssä lla llä sta"
    ),
    "french": _Signs(
        "le la les de des du un une et est sont je tu il elle nous vous ils que qui pas pour dans sur avec "
        "ce cette mon ma mes au aux en ne où quel quelle ai été",
        "éèêàçùœ",
        "eaux aux eux ez ées",
    ),
    "german": _Signs(
        "der die das den dem des und ist sind ich du er sie es wir ihr nicht ein eine einen einem einer mit "
        "von zu für auf im mein meine meinen mir mich wie wo wer wann welche hat habe haben habt wurde "
        "wurden wird auch noch bitte aus bei nach",
        "äöüß",
        "ung ungen heit keit keiten schaft lich chen",
    ),
    "hungarian": _Signs("az és hogy nem egy van meg ez volt csak hol mi már vagy", "őűáéöü", "ban nak nek"),
    "indonesian": _Signs(
        "yang dan di ini itu dengan untuk tidak dari saya ke akan sudah ada apa kami", endings="kan nya"
    ),
    "irish": _Signs("agus na tá bhí ar sé sí mé ag le go ní atá", "áéíóú", "acha aigh"),
    "italian": _Signs(
        "il lo la gli le di del della dei che è sono non un una per con mi mio mia ho ha nel nella da al "
        "alla dove cosa qual questo si e",
        "àèìòù",
        "zione zioni mente aggio",
    ),
    "lithuanian": _Signs("ir yra kad su iš aš bet buvo kaip tai mano kur į", "ėįųūąčšž"),
    "norwegian": _Signs("og er det en et ikke jeg til av på med den har som hva min de fra å", "æøå", "ene"),
    "polish": _Signs("nie się na że jest są z w jak ale czy dla od mój moja gdzie co już", "ąćęłńśźż", "ych"),
    "portuguese": _Signs(
        "o os de da dos das que não um uma em para com é são eu meu minha por na nos foi está onde qual e",
        "ãõçêáéíóú",
        "ção ções mente dade",
    ),
    "romanian": _Signs(
        "și în de la este sunt nu cu pe un o că pentru din ce unde meu", "ășțşţâî", "ului lor"
    ),
    "serbian": _Signs(
        "je su da se na za od sam nije ali kao šta gde moj u је су да се није шта", "đćčšžђјљњћџ"
    ),
    "sesotho": _Signs("le ka ho ya ba ke ha hore ena tsa bona empa"),
    "spanish": _Signs(
        "el la los las de del que y en un una es son por para con mi mis su se lo al está están qué cuál "
        "dónde cómo yo tengo fue pero",
        "ñáéíóú",
        "ción ciones mente dad dades ados adas",
    ),
    "swedish": _Signs(
        "och är att det en ett inte jag till av på med den har som vad min för", "åäö", "arna orna"
    ),
    "turkish": _Signs(
        "ve bir bu için ile de da ne çok ben benim değil var mi mı nerede", "ğışçöü", "lar ler ları leri yor"
    ),
    "russian": _Signs(
        "и в не на я что с он она как а то это по к у из за мы вы ты мой моя мне меня где был была для о ли"
    ),
    "greek": _Signs("και το η ο να του της των με για είναι τα οι την τον δεν σε από μου τι που"),
    "arabic": _Signs("في من على إلى عن أن هذا هذه ما لا هل هو هي أنا مع كان أين التي الذي"),
    "persian": _Signs("و در به از که این را با است برای آن یک", "پچژگکی"),
    "hindi": _Signs("है हैं का की के में और से को पर यह मैं मेरा मेरी क्या नहीं था थी एक ने कहाँ"),
    "nepali": _Signs("छ छन् र हो मेरो पनि यो थियो छैन लागि", endings="हरू लाई"),
    "yiddish": _Signs("און די דער איז איך ניט נישט מיט פון דאס"),
}

# English has these too, but so do too many others.
_ENGLISH = STOP_WORDS - {"a", "am", "an", "as", "do", "in", "me", "no", "on", "so", "was"}
_ENGLISH_ENDINGS = ("ing", "ed", "ly")
_WORDS_PER_SIGN = 8


def _by_sign(kind: str) -> dict[str, list[str]]:
    languages = defaultdict(list)
    for language, signs in _SIGNS.items():
        listed: str = getattr(signs, kind)
        for sign in listed if kind == "letters" else listed.split():
            languages[sign].append(language)
    return dict(languages)


_BY_WORD, _BY_LETTER, _BY_ENDING = map(_by_sign, _Signs._fields)
_COMMON, _ENDINGS = frozenset(_BY_WORD), tuple(_BY_ENDING)


def detect(words: Collection[str]) -> list[str]:
    """Of distinct words in lower case: the likeliest languages, none for English, or else `UNKNOWN`."""
    english = len(_ENGLISH.intersection(words))
    common = _COMMON.intersection(words)
    if english > 2 * len(common):
        return []
    signs = [language for word in common for language in _BY_WORD[word]]
    for word in words:
        if word.endswith(_ENDINGS) or not word.isascii():
            marked = (language for letter in _BY_LETTER.keys() & word for language in _BY_LETTER[letter])
            ended = (language for size in range(2, 7) for language in _BY_ENDING.get(word[1:][-size:], ()))
            signs += {*marked, *ended}
    votes = {language: signs.count(language) for language in set(signs)}
    most = max(votes.values(), default=0)
    found = sorted(language for language, count in votes.items() if count == most)
    if most > max(english, 1) and most * _WORDS_PER_SIGN >= len(words):
        return found
    if english or len(words) > 2 * _WORDS_PER_SIGN:
        return []
    return found if any(word.endswith(_ENGLISH_ENDINGS) for word in words) else [*found, UNKNOWN]


def common_words(languages: Collection[str]) -> set[str]:
    return {word for language in languages if language in _SIGNS for word in _SIGNS[language].words.split()}
