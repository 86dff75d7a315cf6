"""The `elmo` program. It turns errors into short messages and exit codes."""

import atexit
import errno
import gc
import io
import os
import signal
import sys
from typing import Annotated

import typer

from elmo_cli import api
from elmo_cli.cli import commands, display  # noqa: F401  (importing the commands registers them)
from elmo_cli.cli.parsing import app
from elmo_cli.errors import ElmoError, Interrupted, Terminated, log
from elmo_cli.version import __version__

_FULL = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


def _show_version(asked: bool) -> None:
    if asked:
        print(f"elmo {__version__}")
        raise typer.Exit


@app.callback()
def _program(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    """Pretrain ELMo on your own text, turn sentences into contextual word vectors, and fit tasks on them."""
    if api.is_follower() and context.invoked_subcommand not in ("train", "embed"):
        raise typer.Exit  # rank 0 does it alone


def _explain(error: OSError) -> str:
    cure = "Free some space and try again." if error.errno in _FULL else "Check the path and its permissions."
    return f"{error.filename or 'A file could not be used'}: {error.strerror or error}. {cure}"


def _terminate(_number: int, _frame: object) -> None:
    """Unwind, so that half-written output is removed. Training replaces this handler while it runs."""
    raise Terminated


def run() -> None:
    """`main`, as a process of its own. After a success it skips the unloading of torch, which is slow."""
    codes = list[object]()

    @atexit.register  # the first to be registered is the last to run
    def leave() -> None:
        if codes == [0] and sys.stdout and sys.stderr:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(0)

    try:
        main()
    except SystemExit as end:
        codes.append(end.code)
        raise


def main(arguments: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a narrow locale must not end a run
    # These pools are idle while our own threads work, and would otherwise spin on their cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing torch leaves a million objects that live to the end. Searching them all for garbage, again and
    # again while they come, would take a quarter of a short command's time.
    gc.set_threshold(2000, 10, 200)
    log.handlers, log.propagate = [display.Notices()], False
    signal.signal(signal.SIGTERM, _terminate)
    try:
        app(arguments, prog_name="elmo")
    except SystemExit as end:
        if end.code == 128 + signal.SIGINT:  # all is cleaned up; a normal exit would wait for busy threads
            os._exit(end.code)
        raise
    except Terminated:
        display.say("Stopped by SIGTERM.")
        sys.exit(128 + signal.SIGTERM)
    except Interrupted as stopped:
        display.say(str(stopped))
        sys.exit(128 + stopped.signal_number)
    except ElmoError as error:
        display.fail(str(error))
    except OSError as error:
        display.fail(_explain(error))
