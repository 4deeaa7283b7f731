"""Runs a function over batches: here, on this machine's cores, or on a Dask cluster."""

import gc
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from typing import Protocol, TypeVar

import loky

from fhirqa.errors import DataError

_Batch = TypeVar("_Batch")
_Result = TypeVar("_Result")

_IDLE_SECONDS = 30  # after which a worker ends, as it must when its parent was killed
_CONNECT_SECONDS = 10
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Run(Protocol):
    """Yields each batch's result as soon as it is done, so in any order."""

    def __call__(self, function: Callable[[_Batch], _Result], batches: Sequence[_Batch], /) -> Iterator[_Result]: ...


@contextmanager
def workers(batches: int, processes: int | None, scheduler: str | None, takes_part: bool = False) -> Iterator[Run]:
    """On the cluster at `scheduler`, if there is one; else on `processes` cores, or on all.

    If this process `takes_part`, it is one of those, which spares starting another where that is slow.
    """
    processes = min(processes or loky.cpu_count(), batches)
    if scheduler:
        with _cluster(scheduler) as executor:
            yield _run_on(executor)
    elif processes <= 1:
        yield map
    else:
        with _pool(processes - takes_part) as pool:
            yield _run_beside(pool, processes - 1) if takes_part else _run_on(pool)


@contextmanager
def _pool(processes: int) -> Iterator[Executor]:
    pool = loky.ProcessPoolExecutor(processes, timeout=_IDLE_SECONDS, initializer=_collect_seldom, env=_ONE_THREAD)
    try:
        yield pool
    except BrokenExecutor:
        raise DataError("a worker was killed, perhaps for want of memory; run again with fewer --jobs") from None
    finally:
        pool.shutdown(kill_workers=True)


def _collect_seldom() -> None:
    """Charts are many objects and little garbage."""
    gc.set_threshold(200_000)


def _run_on(executor: Executor) -> Run:
    def run(function: Callable[[_Batch], _Result], batches: Sequence[_Batch]) -> Iterator[_Result]:
        return (future.result() for future in as_completed([executor.submit(function, batch) for batch in batches]))

    return run


def _run_beside(pool: Executor, processes: int) -> Run:
    """A pool gives back no batch that it has queued, so each goes to it only when one of its processes is free."""

    def run(function: Callable[[_Batch], _Result], batches: Sequence[_Batch]) -> Iterator[_Result]:
        def handed_over(batch: _Batch) -> _Result:
            return pool.submit(function, batch).result()

        threads = ThreadPoolExecutor(processes)
        try:
            waiting = deque((threads.submit(handed_over, batch), batch) for batch in batches)
            while waiting and waiting[-1][0].cancel():  # the pool works from the first, and this process from the last
                yield function(waiting.pop()[1])
                while waiting and waiting[0][0].done():
                    yield waiting.popleft()[0].result()
            yield from (future.result() for future in as_completed(future for future, _ in waiting))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    return run


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise DataError("--scheduler needs the extra `cluster`: pip install 'fhirqa[cluster]'") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DataError(f"{address}: no Dask scheduler answers there ({error})") from None
    with client:
        try:
            yield client.get_executor(pure=False)
        except KilledWorker:
            raise DataError("a batch killed its Dask workers, perhaps for want of memory") from None
