"""Serving the inspector on a loopback port."""

import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

import uvicorn

from refold.adapters.listening import listen
from refold.memory.service import Memory
from refold.store.database import Database
from refold.ui.app import create_app

_LOOPBACK = "127.0.0.1"


class Inspector:
    """Listens from the moment it is made, so `url` can be opened before `run` is called."""

    def __init__(self, store: str | os.PathLike[str] | None, port: int = 0) -> None:
        database = Database(store)
        with database.read():  # a store that cannot be opened is reported now, in the terminal
            pass
        self._socket = listen(_LOOPBACK, port)
        token = secrets.token_urlsafe(18)
        self.url = f"http://{_LOOPBACK}:{self._socket.getsockname()[1]}/?token={token}"
        self._memory = Memory(database)
        # No access log: every address holds the token.
        config = uvicorn.Config(
            create_app(self._memory, token),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        with suppress(KeyboardInterrupt):
            self._server.run([self._socket])

    @contextmanager
    def in_background(self) -> Iterator[str]:
        thread = threading.Thread(target=self.run, daemon=True)
        thread.start()
        try:
            yield self.url
        finally:
            self._server.should_exit = True
            thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()
        self._memory.close()
        self._memory.database.close()
