"""The app, running: as the real command, or in this process."""

import re
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

import uvicorn

from fhirqa.web.access import Access
from fhirqa.web.app import create_app

QA = str(Path(sys.executable).with_name("qa"))
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def in_process(site, token=""):
    """Gives the URL. The real command takes seconds to start."""
    running = uvicorn.Server(uvicorn.Config(create_app(site, Access(token=token)), ws="none", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        (thread := Thread(target=running.run, args=([listener],))).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        running.should_exit = True
        thread.join()


@contextmanager
def serving(*options, **others):
    """Gives the URL and the process."""
    command = [QA, "serve", "--port", "0", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **others) as process:
        try:
            yield re.search(r"http\S+", process.stdout.readline())[0], process
        finally:
            process.terminate()
