"""`refold import`: tells an export from transcripts, and says what it added."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from refold.adapters.hosts.archiving import note_if_main
from refold.cli.common import print_json
from refold.cli.memory_options import answer, opened, say
from refold.cli.progress import progress_bar
from refold.errors import InvalidInput
from refold.figures import counted, printable
from refold.hosts.logs.folders import find_files, host_folders
from refold.hosts.logs.lines import Lines
from refold.memory.export_reader import format_of
from refold.memory.importing import import_transcripts
from refold.memory.restoring import restore
from refold.replay.transcripts import read_transcript


def run(paths: list[Path], scope: str | None, store: str | None, *, as_json: bool) -> None:
    """No `paths` means the hosts' folders."""
    if len(paths) != 1 or paths[0].is_dir():
        _add_transcripts(paths, scope, store, as_json)
        return
    with _as_a_file(paths[0]) as path:
        with path.open("rb") as file:
            lines = Lines(file)
            if format_of(next(iter(lines), b"")) is not None:
                _add_export(lines, str(paths[0]), store, as_json)
                return
        try:
            _add_transcripts([path], scope, store, as_json)
        except InvalidInput as error:
            raise InvalidInput(str(error).replace(str(path), str(paths[0]))) from error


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


def _add_export(lines: Lines, name: str, store: str | None, as_json: bool) -> None:
    with opened(store) as memory:
        restored = restore(memory, lines.from_the_first(), name)
    added = ", ".join(f"{table}: {count:,}" for table, count in restored.added.items() if count) or "nothing"
    answer(as_json, restored, f"Added {added}. Rows already there or forgotten: {restored.skipped:,}.")


def _add_transcripts(paths: list[Path], scope: str | None, store: str | None, as_json: bool) -> None:
    found = find_files(paths or filter(Path.is_dir, host_folders()), of_hosts=not paths)
    with opened(store) as memory, progress_bar() as progress:
        imported = import_transcripts(memory, found, read_transcript, scope, progress, note_if_main)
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
