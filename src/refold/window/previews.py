"""Cutting an oversized message down to a preview. The original is in the log."""

from refold.hosts.authorship import author_of
from refold.wire.dialect import Dialect
from refold.wire.message import Attachment, Json, Result, Text
from refold.wire.size import tokens_in


def shortened(
    dialect: Dialect, original: Json, ref: str, allowance: int, *, can_recall: bool, anything: bool = False
) -> Json:
    """Cut each tool output to `allowance` tokens; with `anything`, every other text too."""
    message = dialect.read(original)
    outputs = {result.call_id: _text_of(result) for result in message.of(Result)}
    previews = {
        call_id: preview(text, ref, allowance, can_recall)
        for call_id, text in outputs.items()
        if tokens_in(text) > allowance
    }
    beside_results = {part.text for part in message.parts if isinstance(part, Text | Attachment)}

    def cut(text: str) -> str:
        if tokens_in(text) <= allowance or text in previews.values():
            return text
        is_output = text not in beside_results or author_of(text) in ("tool", "report", "note")
        return preview(text, ref, allowance, can_recall) if anything or is_output else text

    return dialect.rewrite(dialect.with_results(original, previews) if previews else original, cut)


def _text_of(result: Result) -> str:
    return "\n".join(filter(None, [result.text, *(attachment.text for attachment in result.attachments)]))


def preview(text: str, ref: str, allowance: int, can_recall: bool) -> str:
    characters = len(text) * max(allowance - 60, 20) // tokens_in(text)
    head, end = text[: characters * 3 // 4], text[-max(characters // 4, 1) :]
    # Whole lines, unless the lines are so long that little would be left.
    head = head.rpartition("\n")[0] if head.rfind("\n") > len(head) // 2 else head
    end = end.partition("\n")[2] if 0 <= end.find("\n") < len(end) // 2 else end
    where = (
        f'refold_recall with ref "{ref}" gives them, or search it by query'
        if can_recall
        else f"archived as {ref}"
    )
    return f"{head}\n[refold: {len(text) - len(head) - len(end):,} characters left out here; {where}]\n{end}"
