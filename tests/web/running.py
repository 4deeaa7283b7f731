"""The real command, in a process of its own."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

QA = str(Path(sys.executable).with_name("qa"))
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def serving(*options, **others):
    """Gives the URL and the process."""
    command = [QA, "serve", "--port", "0", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **others) as process:
        try:
            yield re.search(r"http\S+", process.stdout.readline())[0], process
        finally:
            process.terminate()
