"""Where the store is. Commands ask this before they know that they need the store's slow imports."""

import os

import platformdirs


def default_location() -> str:
    return os.environ.get("REFOLD_STORE") or str(platformdirs.user_data_path("refold") / "refold.db")
