"""Free Markdown as records: project instructions, and the notes that an agent keeps for itself."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from refold.memory import inputs
from refold.memory.sharing.merging import FILE_TAG, SharedRecord

_KINDS = {"user": "preference", "feedback": "rule"}  # by the `type` in a note's front matter
_POINTER = re.compile(r"@\S++\Z|\[[^\]\n]*+\]\([^):\n]*+(?<=\.md)\)")  # to another such file, which says it


def read(text: str, name: str, *, by_agent: bool) -> list[SharedRecord]:
    """A note with front matter is one record. Otherwise each paragraph and list item is one."""
    about: dict[str, str] = {}
    if text.startswith("---\n") and (end := text.find("\n---\n", 3)) > 0:
        pairs = (line.partition(":") for line in text[4:end].split("\n"))
        about = {field.strip(): value.strip().strip("\"'") for field, _, value in pairs}
        text = "\n" * text.count("\n", 0, end + 5) + text[end + 5 :]
    by_agent = by_agent or {"name", "description", "type"} <= about.keys()
    kind, key = _KINDS.get(about.get("type", ""), "fact" if by_agent else "rule"), None
    if by_agent and about.get("name") and 0 < len(text.strip()) <= inputs.MAX_RECORD_CHARACTERS:
        blocks, key = [(1, text)], inputs.check_key(about["name"][: inputs.MAX_KEY_CHARACTERS])
    else:
        blocks = list(_blocks(text))
    origin, tags = "agent" if by_agent else "person", {FILE_TAG: name[-inputs.MAX_TAG_CHARACTERS :]}
    return [
        SharedRecord(part, kind, f"{name}, line {line}", origin, key=key, tags=tags)
        for line, block in blocks
        for part in _parts(block.strip())
    ]


def _blocks(text: str) -> Iterator[tuple[int, str]]:
    lines, heading = text.split("\n"), ""
    blocks: list[tuple[int, str, list[str]]] = []
    is_open = False  # the last block can take what it introduces

    def source_of(node: SyntaxTreeNode) -> str:
        return "\n".join(lines[slice(*node.map or (0, 0))]).rstrip()

    for node in SyntaxTreeNode(MarkdownIt("commonmark").enable("table").parse(text)).children:
        if node.type == "heading":
            heading, is_open = "" if node.tag == "h1" else node.children[0].content[:200], False
        elif node.type == "hr" or source_of(node).lstrip().startswith("<!--"):
            continue
        elif is_open and (node.type == "fence" or blocks[-1][2][-1].endswith(":")):
            blocks[-1][2].append(source_of(node))
        else:
            is_open = node.type != "bullet_list"
            for each in [node] if is_open else node.children:
                source = source_of(each) if is_open else source_of(each).lstrip()[1:].lstrip()
                blocks.append((each.map[0] + 1 if each.map else 0, heading, [source]))
    for line, heading, sources in blocks:
        if (body := "\n".join(sources)) and not _POINTER.match(body):
            yield line, f"{heading}: {body}" if heading else body


def _parts(text: str) -> Iterator[str]:
    """Cut at the end of a line, or failing that of a word, to fit a record."""
    limit, start = inputs.MAX_RECORD_CHARACTERS, 0
    while start < len(text):
        end = start + limit
        if end < len(text):
            end = next((at for gap in "\n " if (at := text.rfind(gap, start + limit // 2, end)) > 0), end)
        if part := text[start:end].strip():
            yield part
        start = end
