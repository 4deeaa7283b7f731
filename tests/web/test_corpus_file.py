import signal
import subprocess
import sys

import pytest

from fhirqa import DataError
from fhirqa.corpus.annotations import Annotation
from fhirqa.web.annotate.corpus_file import CorpusFile

PRELUDE = """
import os, signal, sys
from pathlib import Path
from fhirqa.corpus.annotations import Annotation
from fhirqa.web.annotate.corpus_file import CorpusFile
corpus = CorpusFile(Path(sys.argv[1]))
"""
WRITER = """
print(flush=True), input()
for number in range(25):
    corpus.add(Annotation(f"{os.getpid()} {number}", "form"))
"""
KILLED = """
def half(path, text, **options):
    path.write_bytes(text[: len(text) // 2].encode())
    os.kill(os.getpid(), signal.SIGKILL)
Path.write_text = half
corpus.add(Annotation("lost", "form"))
"""


def test_writers_at_once_lose_nothing(corpus):
    command = [sys.executable, "-c", PRELUDE + WRITER, corpus]
    writers = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) for _ in range(3)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
    for writer in writers:
        writer.communicate()
    assert len({one.question for one in CorpusFile(corpus).read()}) == 75


def test_a_kill_in_mid_save_loses_nothing_and_frees_the_lock(corpus):
    file = CorpusFile(corpus)
    file.add(Annotation("before", "form"))
    assert subprocess.run([sys.executable, "-c", PRELUDE + KILLED, corpus]).returncode == -signal.SIGKILL
    file.add(Annotation("after", "form"))
    assert [one.question for one in file.read()] == ["before", "after"]
    assert {one.stat().st_mode & 0o777 for one in corpus.parent.iterdir()} == {0o600}


def test_a_damaged_corpus_is_not_overwritten(corpus):
    corpus.write_text("{oops\n")
    with pytest.raises(DataError, match="line 1"):
        CorpusFile(corpus).add(Annotation("new", "form"))
    assert corpus.read_text() == "{oops\n"
