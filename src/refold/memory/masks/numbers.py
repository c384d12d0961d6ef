"""Card numbers, IBANs and national ids. One number in ten passes a check digit, so each needs more."""

import re
from functools import cache
from importlib import import_module
from typing import Any

# The issuers' prefixes, each with the lengths that it has. They rule out times in milliseconds and the like.
_ISSUED = re.compile(
    r"4\d{15}(\d{3})?|5[1-5]\d{14}|(220[0-4]|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}"
    r"|3[47]\d{13}|3(0[0-5]|[689]\d)\d{11}|35(2[89]|[3-8]\d)\d{12}|(6011|64[4-9]\d|6[25]\d\d)\d{12}(\d{3})?"
)

# By python-stdnum's name for each: a form that no ordinary number has.
ID_FORMS = {
    "us.ssn": r"\d{3}-\d\d-\d{4}",
    "us.itin": r"9\d\d-\d\d-\d{4}",
    "br.cpf": r"\d{3}\.\d{3}\.\d{3}-\d\d",
    "cn.ric": r"[1-8]\d{5}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dXx]",
    "es.dni": r"\d{8}-?[A-Z]",
    "es.nie": r"[XYZ]-?\d{7}-?[A-Z]",
    "it.codicefiscale": r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]",
    "fr.nir": r"[12] \d\d \d\d \d[\dAB] \d{3} \d{3} \d\d",
    "mx.curp": r"[A-Z]{4}\d{6}[HM][A-Z]{5}[A-Z\d]\d",
    "kr.rrn": r"\d\d[01]\d[0-3]\d-[1-8]\d{6}",
    "ch.ssn": r"756\.\d{4}\.\d{4}\.\d\d",
    "be.nn": r"\d\d\.\d\d\.\d\d-\d{3}\.\d\d",
    "fi.hetu": r"[0-3]\d[01]\d{3}[-A]\d{3}[\dA-Y]",
}
# Plain digits count only after one of these words.
ID_NAMES = {
    "us.ssn": "ssn|social security",
    "ca.sin": "sin|social insurance",
    "br.cpf": "cpf",
    "in_.aadhaar": "aadhaa?r",
    "nl.bsn": "bsn|burgerservicenummer",
    "pl.pesel": "pesel",
    "de.idnr": "steuer-?id|idnr|identifikationsnummer",
    "fr.nir": "nir|insee|sécurité sociale",
    "se.personnummer": "personnummer",
    "gb.nhs": "nhs",
    "au.tfn": "tfn|tax file",
}


def is_card(text: str) -> bool:
    digits = re.sub("[ -]", "", text)
    return bool(_ISSUED.fullmatch(digits)) and is_valid("luhn", digits)


def iban_length(text: str) -> int:
    """Of the IBAN that the text starts with, or 0. A word that follows one looks like a further group."""
    ends = [len(text), *(place for place in range(len(text) - 1, 14, -1) if text[place] == " ")]
    return next((end for end in ends if _stdnum("iban").is_valid(text[:end], check_country=False)), 0)


def is_valid(kind: str, text: str) -> bool:
    return bool(_stdnum(kind).is_valid(text))


@cache
def _stdnum(kind: str) -> Any:
    return import_module(f"stdnum.{kind}")
