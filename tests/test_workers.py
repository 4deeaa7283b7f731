import os
import signal
import time

import pytest

from fhirqa.errors import DataError
from fhirqa.files.workers import workers


def test_a_process_that_takes_part_shares_the_batches_with_one_other(tmp_path):
    parent = os.getpid()

    def work(batch):
        if os.getpid() != parent:
            (tmp_path / "begun").touch()
        while not (tmp_path / "begun").exists():
            time.sleep(0.01)
        return batch, os.getpid()

    with workers(6, 2, None, takes_part=True) as run:
        batches, processes = zip(*run(work, range(6)), strict=True)
    assert sorted(batches) == list(range(6))
    assert len(set(processes)) == 2
    assert parent in processes


def test_a_worker_that_is_killed_beside_this_process_is_reported(tmp_path):
    parent = os.getpid()

    def work(_):
        if os.getpid() != parent:
            (tmp_path / "begun").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        while not (tmp_path / "begun").exists():
            time.sleep(0.01)

    with pytest.raises(DataError, match="a worker was killed"), workers(4, 2, None, takes_part=True) as run:
        list(run(work, range(4)))
