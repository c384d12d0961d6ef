import sqlalchemy as sa

from refold.store.schema import entries, passes
from tests.exchange.support import file_text

WINDOW = 20_000


def read_file(agent, lines=200):
    """One step of about 4,000 tokens. A step that fails leaves the agent as it was."""
    agent.use("read", {"path": f"part{agent.files_read + 1}.py"}, file_text(agent.files_read + 1, lines))
    agent.files_read += 1


def count(refold, table):
    with refold.engine.database.read() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(table))


def is_archived(refold, history):
    """Ingesting gives each message the id that it has in the log, and adds only those that are missing."""
    before = count(refold, entries)
    refold.ingest(history)
    return count(refold, entries) == before


def is_billed_once(agent):
    return count(agent.refold, passes) == len(agent.standin.calls)


def restart(agent, **changes):
    agent.refold.close()
    agent.restart(**changes)
