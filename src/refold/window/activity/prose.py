"""What a sentence is: a rule, a decision, a promise, or a bare yes. These cues are English."""

import re

_SENTENCE = re.compile(r"[^\n]+?(?:[.!?](?=\s|$)|$)", re.MULTILINE)
_RULE = re.compile(
    r"\b(?:always|never|must|don['’]?t|do not|from now on|going forward|only|avoid|make sure|remember|rule"
    r"|important|prefer|no longer|at all times|under no|should(?:n['’]t| not)|stop \w+ing|keep)\b",
    re.IGNORECASE,
)
_FIRM_RULE = re.compile(
    r"\b(?:always|never|must|from now on|going forward|rule|under no|do not)\b", re.IGNORECASE
)
_DECIDED = re.compile(
    r"\b(?:decided|decision(?: is)?:|decision is|going with|go with"
    r"|(?:I|we)(?:['’]ve| have)? chosen?|settled on"
    r"|opt(?:ed|ing) (?:for|to)|ruled out|root cause(?: is| was|:)|(?:I|we) (?:promise|guarantee)|from now on"
    r"|conclusions?:|in conclusion|(?:I|we) conclude|let['’]?s (?:use|stick with)|you can expect"
    r"|you(?:['’]ll| will) (?:get|receive|hear)|(?:I|we) (?:won['’]t|will not|will never))",
    re.IGNORECASE,
)
_WILL = (
    r"\b(?:I|[Ww]e|[Oo]ur \w+|[Yy]our \w+(?: \w+)?)(?:['’]ll| will| shall) (?:now |also |personally |be )?"
)
# Most of what an agent says that it will do, it does in the next call. These verbs outlast that.
_COMMITTED = re.compile(
    _WILL
    + r"(?:use|keep|stick|stay|store|treat|leave|avoid|switch|standardi[sz]e|default|rely|exclude|e-?mail"
    r"|send|call you|follow up|refund|let you know|get back|contact|notify|ship|credit|waive|escalate|arrange"
    r"|arrive|deliver|replace|make sure|ensure|have)"
)
_ASSENT = re.compile(
    r"\W*(?:y|ye[sap]h?|yup|ok(?:ay)?|sure|go|do (?:it|that|both|so)|please|proceed|approved?|confirm(?:ed)?"
    r"|agreed?|sounds|lgtm|fine|correct|right|no|nope|both|all|option|let['’]?s|that|\d+|[a-d])\b",
    re.IGNORECASE,
)
_CODE_FENCE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_VARIABLE = re.compile(r"\S*[\d/_]\S*")


def sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE.findall(text) if sentence.strip()]


def rule_strength(text: str) -> int:
    return 2 if _FIRM_RULE.search(text) else 1 if _RULE.search(text) else 0


def commitments(remark: str) -> list[tuple[int, str]]:
    """The sentences in which the agent decides or promises something, each with how plainly it does."""
    if not (_DECIDED.search(remark) or _COMMITTED.search(remark)):
        return []
    found = sentences(_CODE_FENCE.sub("\n", remark))
    rated = ((2 if _DECIDED.search(s) else 1 if _COMMITTED.search(s) else 0, s) for s in found)
    return [(strength, sentence) for strength, sentence in rated if strength and len(sentence) > 20]


def answers(reply: str, remark: str) -> bool:
    """Whether a user's turn means little without the remark before it."""
    asked = "?" in remark[-300:] or "？" in remark[-300:]
    return len(reply) < (60 if asked else 20) or (
        len(reply) < (200 if asked else 40) and bool(_ASSENT.match(reply))
    )


def skeleton(text: str) -> str:
    """The same for texts that differ only in their numbers and names."""
    return _VARIABLE.sub("#", text[:120]).lower()


def clip(text: str, limit: int) -> str:
    """At most about `limit` characters, on one line."""
    line = " ".join(text[: limit * 3].split())
    return line if len(line) <= limit and len(text) <= limit * 3 else line[:limit].rstrip() + "…"
