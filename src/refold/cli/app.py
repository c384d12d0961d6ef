"""The `refold` command, with all that it can do."""

from refold.cli.program import made_of, run

app = made_of("switch", "status", "demo", "replay", "audit", "report", "proxy", "ui", "hosts", "memory")


def main() -> None:
    run(app)
