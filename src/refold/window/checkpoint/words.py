"""The user's own words and the standing instructions, for a checkpoint."""

from collections.abc import Sequence

from refold.window.activity.prose import clip, rule_strength, sentences
from refold.window.activity.steps import Remark
from refold.window.activity.tracker import Activity
from refold.window.checkpoint.budget import Item, rarity

PASTE_CHARACTERS = 2_000
_LATEST_TURNS = 3
_PREVIEW_RULES = 8
_MOST_RULES_ALIKE = 20  # people word their rules alike; past this it is a template

HEADING = (
    "[refold] Earlier turns were folded. The user's past messages follow word for word, oldest first. "
    "Their rules and open requests stand. An approval covered only what it answered then."
)
LATER_HEADING = "[refold] More past messages from the user:"


def word_items(activity: Activity, span: range) -> list[Item]:
    words = [said for said in activity.words if said.position in span]
    # Said again word for word, a turn needs to stand only at its latest place.
    words = list({(said.text, said.answering, said.speaker): said for said in words}.values())
    anchors = {id(said) for said in (*activity.words[:1], *activity.words[-_LATEST_TURNS:])}
    items, texts = [], [said.text for said in words]
    for said, unlike, few in zip(words, rarity(texts), rarity(texts, _MOST_RULES_ALIKE), strict=True):
        rare = unlike or (few and said.rule_strength > 1)
        is_paste = len(said.text) > PASTE_CHARACTERS
        shown = _preview(said) if is_paste else said.text
        rank = (id(said) in anchors, rare, 0 if is_paste else said.rule_strength)
        items.append(
            Item(said.position, _label(said) + shown, rank, _label(said) + said.text if is_paste else "")
        )
    return items


def _label(said: Remark) -> str:
    facts = [said.ref]
    if said.speaker:
        facts.append(f"from {clip(said.speaker, 64).translate(_NO_BRACKETS)}")
    if said.answering:
        asked = " ".join(sentences(said.answering)[-2:])[-240:]
        facts.append(f"in answer to the assistant's «{asked.translate(_NO_BRACKETS)}»")
    return f"[{', '.join(facts)}] "


_NO_BRACKETS = str.maketrans("[]«»", "()<>")


def _preview(said: Remark) -> str:
    """People write their request before or after what they paste."""
    head, middle, end = said.text[:500], said.text[500:-400], said.text[-400:]
    rules = [line for line in sentences(middle[:20_000])[1:-1] if len(line) < 300 and rule_strength(line) > 1]
    gap = f"\n[… {len(middle):,} characters are at {said.ref} …]\n"
    return head + gap + "".join(f"{line}\n[…]\n" for line in rules[:_PREVIEW_RULES]) + end


def attachment_items(activity: Activity, span: range) -> list[Item]:
    return [
        Item(each.position, f"- [{each.ref}] {clip(each.text, 200)}", (each.text != "image",))
        for each in activity.attachments
        if each.position in span
    ]


def standing_items(activity: Activity, span: range) -> list[Item]:
    standing = [each for each in activity.standing.values() if each.position in span]
    first = min((each.position for each in activity.standing.values()), default=0)
    items = []
    for each, rare in zip(standing, rarity([each.text for each in standing]), strict=True):
        rank = (each.changes_tools, each.original is not None and rare, each.position <= first + 1, rare)
        if each.original is None and len(each.text) > PASTE_CHARACTERS:
            preview = f"{each.text[:PASTE_CHARACTERS]}\n[… the rest is at {each.ref}]"
            items.append(
                Item(each.position, f"[{each.ref}] {preview}", rank, f"[{each.ref}] {each.text}", each)
            )
        else:
            items.append(Item(each.position, f"[{each.ref}] {each.text}", rank, source=each))
    return items


def left_out_line(counts: Sequence[tuple[int, str]], can_recall: bool) -> str:
    named = ", ".join(f"{count} {what}" for count, what in counts if count)
    where = "refold_recall finds them" if can_recall else "they are in the archive"
    return f"Left out for room: {named}; {where}." if named else ""
