"""`refold import`: tells Markdown, an export and transcripts apart, and says what it added."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from refold.adapters.hosts.archiving import note_if_main
from refold.cli.common import print_json
from refold.cli.memory_options import answer, named_or_any, named_or_repository, opened, say, usual_scope
from refold.cli.progress import progress_bar
from refold.errors import InvalidInput
from refold.figures import counted, printable
from refold.hosts.logs.folders import find_files, host_folders
from refold.hosts.logs.lines import Lines
from refold.hosts.registry import HOSTS
from refold.memory.export_reader import format_of
from refold.memory.importing import import_transcripts
from refold.memory.restoring import restore
from refold.memory.scopes import checkout_of
from refold.memory.sharing import records_file
from refold.memory.sharing.importing import import_markdown, records_from_elsewhere
from refold.memory.sharing.merging import Merged, merge
from refold.replay.transcripts import read_transcript


def run(paths: list[Path], scope: str | None, store: str | None, *, as_json: bool) -> None:
    """No `paths` means the hosts' folders."""
    if markdown := _markdown_in(paths):
        _add_markdown({str(path): path for path in markdown}, scope, store, as_json)
        return
    if len(paths) != 1 or paths[0].is_dir():
        _add_transcripts(paths, scope, store, as_json)
        return
    with _as_a_file(paths[0]) as path:
        with path.open("rb") as file:
            lines = Lines(file)
            first = next(iter(lines), b"")
            if format_of(first) is not None:
                _add_export(lines, str(paths[0]), scope, store, as_json)
                return
        if first.startswith(records_file.MARK.encode()):
            _add_markdown({str(paths[0]): path}, scope, store, as_json)
            return
        try:
            _add_transcripts([path], scope, store, as_json)
        except InvalidInput as error:
            raise InvalidInput(str(error).replace(str(path), str(paths[0]))) from error


def memory_files() -> list[Path]:
    checkout = checkout_of(Path.cwd())
    found = {path.resolve(): path for host in HOSTS for path in host.memory_files(checkout) if path.is_file()}
    if not found:
        raise InvalidInput(f"found no instruction file, and no host's notes, for {checkout}")
    return list(found.values())


def _markdown_in(paths: list[Path]) -> list[Path]:
    """Empty unless that is all that they hold."""
    files = [file for path in paths for file in (sorted(path.glob("[!.]*")) if path.is_dir() else [path])]
    markdown = [file for file in files if file.suffix.lower() in (".md", ".markdown")]
    if len(markdown) < len(files) and set(markdown) & set(paths):
        raise InvalidInput("import Markdown files on their own")
    return markdown if markdown == files else []


@contextmanager
def _as_a_file(path: Path) -> Iterator[Path]:
    """A pipe is saved first, since its format is told by reading it."""
    try:
        source = sys.stdin.buffer if str(path) == "-" else path.open("rb")
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from error
    with source:
        if str(path) != "-" and path.is_file():
            yield path
            return
        with TemporaryDirectory(prefix="refold-import-") as folder:
            saved = Path(folder, "input")
            with saved.open("wb") as file:
                shutil.copyfileobj(source, file)
            yield saved


def _add_markdown(files: dict[str, Path], scope: str | None, store: str | None, as_json: bool) -> None:
    with opened(store) as memory:
        _tell_of(import_markdown(memory, named_or_repository(scope or usual_scope()), files), as_json)


def _tell_of(merged: Merged, as_json: bool) -> None:
    for refusal in merged.refused:
        print(f"refold: {printable(refusal)}", file=sys.stderr)
    more = {"Corrected": merged.corrected, "No longer in their file": merged.retired}
    more["Already there, corrected here or forgotten"] = merged.known
    told = "".join(f" {what}: {count:,}." for what, count in more.items() if count)
    answer(as_json, merged, f"Added {counted(merged.added, 'record')} to the scope {merged.scope}.{told}")


def _add_export(lines: Lines, name: str, scope: str | None, store: str | None, as_json: bool) -> None:
    if scope and (elsewhere := records_from_elsewhere(lines.from_the_first(), name, scope)):
        shared, entries = elsewhere
        with opened(store) as memory:
            merge(memory, merged := Merged(scope), shared)
        if entries:
            merged.refused.append(f"{counted(entries, 'message')} left out, since a session keeps its scope")
        _tell_of(merged, as_json)
        return
    with opened(store) as memory:
        restored = restore(memory, lines.from_the_first(), name)
    added = ", ".join(f"{table}: {count:,}" for table, count in restored.added.items() if count) or "nothing"
    answer(as_json, restored, f"Added {added}. Rows already there or forgotten: {restored.skipped:,}.")


def _add_transcripts(paths: list[Path], scope: str | None, store: str | None, as_json: bool) -> None:
    found = find_files(paths or filter(Path.is_dir, host_folders()), of_hosts=not paths)
    with opened(store) as memory, progress_bar() as progress:
        imported = import_transcripts(
            memory, found, read_transcript, named_or_any(scope or usual_scope()), progress, note_if_main
        )
    unanswered = [f"{path}: holds no reply from a model" for path in imported.unanswered if paths]
    problems = [*imported.skipped, *unanswered]
    if len(problems) == 1 and not imported.sessions:
        raise InvalidInput(problems[0])
    problems += [
        f"{counted(count, 'broken line')} in {path}" for path, count in imported.broken_lines.items()
    ]
    for problem in problems:
        print(f"refold: skipped {printable(problem)}", file=sys.stderr)
    if not imported.sessions:
        raise InvalidInput("found no session to import")
    if as_json:
        print_json(imported)
        return
    known = imported.messages - imported.added
    added = f"Added {counted(imported.added, 'message')} from {counted(imported.sessions, 'session')}."
    say(f"{added} Already there or forgotten: {known:,}." if known else added)
    for name, count in imported.scopes.most_common():
        say(f"  {counted(count, 'session')} in the scope {name}")
    say("Search them with `refold recall WORDS` in their repository, or with --scope.")
