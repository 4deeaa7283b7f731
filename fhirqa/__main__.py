"""The process of the `qa` command: however it ends, it shows no traceback."""

import gc
import os
import signal
import sys
from contextlib import suppress


def main() -> None:
    # Starting up makes many objects and little garbage: searching it as often as usual costs a quarter of the time.
    gc.set_threshold(200_000)
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt  # so that `kill`, like Ctrl-C, clears away half-written files

    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, interrupt)
    try:
        from fhirqa.cli import app
        from fhirqa.commands.terminal import show_notices

        show_notices()
        app(prog_name="qa")
    except (KeyboardInterrupt, Exception) as error:
        if received:  # DuckDB and imports turn an interrupt into an error of their own
            sys.exit(130)
        if os.environ.get("FHIRQA_TRACEBACK"):
            raise
        with suppress(OSError):
            print(f"Error: {_described(error)}", file=sys.stderr)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # output that could not be written would fail again at exit
        sys.exit(1)
    finally:
        gc.freeze()


def _described(error: BaseException) -> str:
    import traceback

    # Before Python 3.13, pathlib wraps a loop of links in a RuntimeError.
    cause = error.__context__ if type(error) is RuntimeError else error
    if isinstance(cause, OSError) and cause.strerror:
        return f"{cause.filename!r}: {cause.strerror}" if cause.filename else cause.strerror
    if isinstance(error, MemoryError):
        return "out of memory; `qa load` puts large data in a store, which --data reads a patient at a time"
    # The exception's message may quote a chart, so only its place is shown.
    package = os.path.dirname(__file__)  # noqa: PTH120
    *_, frame = (one for one in traceback.extract_tb(error.__traceback__) if one.filename.startswith(package))
    return (
        f"a fault in fhirqa ({type(error).__name__} at {frame.filename[len(package) + 1 :]}, line {frame.lineno}); "
        "FHIRQA_TRACEBACK=1 shows the details, which may quote your data"
    )


if __name__ == "__main__":
    main()
