"""What a store on this machine has used so far, for the load test."""

import psutil
import psycopg


class SqliteMeter:
    def __init__(self, path):
        self.location = path

    def connections(self):
        return "-"

    def totals(self):
        files = self.location.parent.glob(f"{self.location.name}*")
        return {"KB of store": sum(file.stat().st_size for file in files) / 1e3}


class PostgresqlMeter:
    def __init__(self, url):
        self.location = url
        self._connection = psycopg.connect(url, autocommit=True)
        self._server = psutil.Process(self._connection.info.backend_pid).parent()

    def connections(self):
        return self._value("numbackends - 1")

    def totals(self):
        # The server's own times include those of the backends that have ended.
        cpu = sum(sum(each.cpu_times()[:4]) for each in (self._server, *self._server.children()))
        return {
            "ms of CPU in PostgreSQL": cpu * 1000,
            "KB of store": self._value("pg_database_size(datname)") / 1e3,
            "KB of write-ahead log": self._value("(pg_current_wal_lsn() - '0/0')::float") / 1e3,
            "transactions": self._value("xact_commit + xact_rollback"),
            "new connections": self._value("sessions"),
        }

    def _value(self, expression):
        query = f"SELECT {expression} FROM pg_stat_database WHERE datname = current_database()"
        return self._connection.execute(query).fetchone()[0]
