"""The message and the exit status for each way in which a command can end."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from ssl_lib.errors import Diverged, InputError, StorageError, printable
from ssl_lib.io import preemption

FAILED, BAD_INPUT, PREEMPTED, INTERRUPTED = 1, 2, 75, 130


@contextmanager
def exit_statuses() -> Iterator[None]:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGUSR1, preemption.warn)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        yield
    except InputError as error:
        raise leave(BAD_INPUT, f"Error: {error}") from None
    except StorageError as error:
        raise leave(
            FAILED, f"Error: {error} Once that is mended, the same command carries on."
        ) from None
    except (OSError, MemoryError) as error:
        raise leave(FAILED, f"Error: {error}") from None
    except Diverged as error:
        raise leave(FAILED, f"Error: {error}. Try a lower transfer.lr.") from None
    except KeyboardInterrupt:
        if preemption.warned.is_set():
            raise leave(PREEMPTED, "Preempted. The same command carries on from here.") from None
        raise leave(INTERRUPTED, "Interrupted. The same command carries on from here.") from None


def leave(status: int, message: str) -> typer.Exit:
    typer.echo("\n".join(map(printable, message.split("\n"))), err=True)
    return typer.Exit(status)
