from typer.testing import CliRunner

import refold
from refold.cli.app import app


def test_the_version_is_printed_without_a_command():
    result = CliRunner().invoke(app, ["--version"])
    assert (result.exit_code, result.output) == (0, f"refold {refold.__version__}\n")
