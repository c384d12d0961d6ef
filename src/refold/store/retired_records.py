"""Records that have no current version: deleted files, and the losing sides of disputes."""

import sqlalchemy as sa

from refold.store.records import CURRENT
from refold.store.schema import records


def last_versions(connection: sa.Connection, scope: str) -> list[str]:
    """Their ids, the newest first."""
    later = records.alias("later")
    follows = (later.c.lineage == records.c.lineage, later.c.version > records.c.version)
    query = sa.select(records.c.id).where(records.c.scope == scope, ~CURRENT, ~sa.exists().where(*follows))
    return list(connection.scalars(query.order_by(records.c.seq.desc())))
