"""Listens."""

import socket
import ssl
from collections.abc import Callable
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from fhirqa.errors import DataError, UsageError


def run(
    app: FastAPI, host: str, port: int, certificate: Path | None, key: Path | None, announce: Callable[[str], None]
) -> None:
    """Until it is interrupted. `announce` gets the URL once connections are taken."""
    if key and not certificate:
        raise UsageError("--tls-key needs --tls-cert")
    config = uvicorn.Config(
        app,
        http="h11",  # it limits the size of headers
        ws="none",
        access_log=False,  # addresses hold patient ids
        log_level="warning",
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=5,
        ssl_certfile=certificate,
        ssl_keyfile=key,
    )
    try:
        config.load()
    except (OSError, ssl.SSLError) as error:
        raise DataError(f"{certificate}: not a PEM certificate with its key ({error.strerror})") from None
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=config.backlog)
    except OSError as error:
        raise UsageError(f"cannot listen on {host}, port {port}: {error.strerror}; try another --port") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # else each response waits 40 ms for an ACK
        shown = f"[{host}]" if family == socket.AF_INET6 else host
        announce(f"{'https' if certificate else 'http'}://{shown}:{listener.getsockname()[1]}/")
        uvicorn.Server(config).run([listener])
