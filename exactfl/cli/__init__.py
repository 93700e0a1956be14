"""The `exactfl` command: solve, verify and audit from files."""

from __future__ import annotations

import os
import re
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

from exactfl.cli import commands
from exactfl.cli.arguments import build_parser
from exactfl.cli.inputs import check_files
from exactfl.cli.output import Report, as_json, as_text
from exactfl.errors import ExactFLError, ExactFLWarning, InvalidArgument, InvalidCertificate


class ExitCode(IntEnum):
    """How the command ended."""

    SUCCESS = 0
    FAILED = 1
    BAD_INPUT = 2
    STOPPED = 3
    INVALID = 4
    INTERRUPTED = 130


_EXIT_CODES = {
    "optimal": ExitCode.SUCCESS,
    "valid": ExitCode.SUCCESS,
    "failed": ExitCode.FAILED,
    "bad_input": ExitCode.BAD_INPUT,
    "invalid": ExitCode.INVALID,
    "interrupted": ExitCode.INTERRUPTED,
}
_KEYWORD = re.compile(r"""(?<![^ `])(K|rank|columns|exact|search|time_limit|tol)=(True|\d+|["']\w+["'])?""")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, or those of the process, and return its exit code."""
    argv = sys.argv[1:] if argv is None else argv
    warned: list[str] = []

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if (text := _in_options(str(message))) not in warned:
            warned.append(text)
            print(f"exactfl: warning: {text}", file=sys.stderr)

    with _sigterm_as_ctrl_c(), warnings.catch_warnings():
        warnings.simplefilter("always", ExactFLWarning)
        warnings.showwarning = show
        report = _run(argv)
    if "error" in report:
        report["error"] = _in_options(report["error"])
        print(f"exactfl: {report['error']}", file=sys.stderr)
    if "--json" in argv:  # Read here, so that arguments which do not parse are reported in JSON too.
        _print(as_json({"status": None, "mu": None, "lower": None, "upper": None} | report | {"warnings": warned}))
    elif "mu" in report:
        _print(as_text(report))
    return int(_EXIT_CODES.get(report["status"], ExitCode.STOPPED))


def _print(text: str) -> None:
    """A reader such as `head` may leave before the end, which is no failure of the command."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        with open(os.devnull, "w") as sink:  # Python flushes again as it exits.
            os.dup2(sink.fileno(), sys.stdout.fileno())


def _in_options(message: str) -> str:
    """The library's advice, with its keywords spelt as options: `rank=5` becomes `--rank 5`."""

    def option(match: re.Match[str]) -> str:
        value = "" if match[2] in (None, "True") else " " + match[2].strip("'\"")
        return f"--{match[1].replace('_', '-')}{value}"

    return _KEYWORD.sub(option, message)


@contextmanager
def _sigterm_as_ctrl_c() -> Iterator[None]:
    """A scheduler's SIGTERM ends the work with the bounds so far."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    terminated = False

    def interrupt(*_: Any) -> None:
        if terminated or before[signal.SIGINT] != signal.SIG_IGN:  # A background job goes on ignoring Ctrl-C.
            raise KeyboardInterrupt

    def terminate(*_: Any) -> None:
        nonlocal terminated
        if not terminated:  # `timeout` sends two, and the second would lose the answer.
            terminated = True
            signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _run(argv: Sequence[str]) -> Report:
    try:
        options = build_parser().parse_args(argv)
        check_files(options)
        return getattr(commands, options.command)(options)
    except KeyboardInterrupt:
        return {"status": "interrupted", "error": "Interrupted before there was anything to report."}
    except InvalidCertificate as error:
        return {"status": "invalid", "error": f"Invalid certificate: {error}"}
    except InvalidArgument as error:
        return {"status": "bad_input", "error": str(error)}
    except ExactFLError as error:
        return {"status": "failed", "error": str(error)}
    except OSError as error:
        cause = f"Cannot read {error.filename}: {error.strerror}." if error.filename else str(error)
        return {"status": "bad_input" if error.filename else "failed", "error": cause}
    except Exception as error:  # A program that asked for JSON gets JSON, even from a bug.
        traceback.print_exc()
        return {"status": "failed", "error": repr(error)}
