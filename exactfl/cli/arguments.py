"""The command's arguments and their help."""

from __future__ import annotations

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from exactfl.cli.inputs import NAMED_SETS, SET_FILES
from exactfl.errors import InvalidArgument

_EPILOGUE = "Exit codes: 0 optimal or valid, 1 failed, 2 bad input, 3 stopped early, 4 invalid proof, 130 interrupted."


class _Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, epilog=_EPILOGUE, **settings)

    def error(self, message: str) -> NoReturn:
        raise InvalidArgument(f"{message} (see {self.prog} --help)")


def build_parser() -> ArgumentParser:
    """The parser of all three commands. It raises `InvalidArgument` where argparse would exit."""
    parser = _Parser(prog="exactfl", description="Robust mean estimation, solved exactly, with a checked proof.")
    parser.add_argument("--version", action="version", version=f"exactfl {version('exactfl')}")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, summary, add_arguments in (
        ("solve", "estimate the mean of a table's rows, and prove bounds on the objective", _add_solve),
        ("verify", "check a certificate without the solver", _add_verify),
        ("audit", "prove how far other estimates are from optimal", _add_audit),
    ):
        command = subparsers.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        add_arguments(command)
        command.add_argument("--threads", type=int, metavar="N", help="default: one for each core")
        command.add_argument("--json", action="store_true", help="print one JSON object, whatever happens")
    return parser


def _add_solve(command: ArgumentParser) -> None:
    command.add_argument("data", type=Path, help="a text table or a .npy file, with a row for each observation")
    command.add_argument("--exact", action="store_true", help="also find the optimum in rationals")
    command.add_argument("--solver", metavar="NAME", help="a cvxpy solver to use in place of HiGHS")
    command.add_argument("--progress", action=BooleanOptionalAction, help="default: a bar on long work at a terminal")
    command.add_argument("--start", type=Path, metavar="FILE", help="begin from this certificate, or this one point")
    command.add_argument("--checkpoint", type=Path, metavar="FILE", help="save as it goes, and resume if it is there")
    _add_layout(command, "start-")
    _add_search(command, tol=1e-9)
    _add_problem(command, "the problem", needs_set=True)


def _add_verify(command: ArgumentParser) -> None:
    command.add_argument("proof", type=Path, help="a saved certificate")
    command.add_argument("--data", type=Path, metavar="FILE", help="also check that the proof is about these rows")
    command.add_argument("--reference", action="store_true", help="use the short, slow checker in plain fractions")
    _add_problem(command, "the problem that the proof must be about, as it was given to solve", needs_set=False)


def _add_audit(command: ArgumentParser) -> None:
    command.add_argument("proof", type=Path, help="the certificate of a solve")
    command.add_argument("estimates", type=Path, help="a text table or a .npy file, with a row for each estimate")
    _add_search(command, tol=1e-6)
    _add_layout(command.add_argument_group("reading the estimates"))


def _add_search(command: ArgumentParser, tol: float) -> None:
    command.add_argument("--certificate", type=Path, metavar="FILE", help="save the proof to this file")
    command.add_argument("--search", choices=["complete", "local"], default="complete", help="local is fast and loose")
    command.add_argument("--tol", type=float, default=tol, help="the relative gap to reach (default: %(default)g)")
    command.add_argument("--time-limit", type=float, metavar="SECONDS", help="stop then, with the best proof so far")


def _add_problem(command: ArgumentParser, title: str, needs_set: bool) -> None:
    group = command.add_argument_group(title)
    group.add_argument("--K", "-K", type=int, help="the number of blocks")
    group.add_argument("--blocks", metavar="COLUMN", help="in place of --K, the column that holds each row's block")
    group.add_argument("--seed", type=int, help="of the shuffle that makes the blocks (default: 0)")
    group.add_argument("--objective", choices=["median", "interquartile"], help="default: median")

    group = command.add_argument_group("the set S, by name or from a file")
    choice = group.add_mutually_exclusive_group(required=needs_set)
    choice.add_argument(
        "--set",
        choices=list(NAMED_SETS),
        help="box measures error in the l1 norm, ball in l2, and the others in the max norm",
    )
    for name, meaning in SET_FILES.items():
        choice.add_argument(f"--{name}", type=Path, metavar="FILE", help=meaning)
    group.add_argument("--bounds", type=Path, metavar="FILE", help="b for --facets, one for each row (default: 1)")
    group.add_argument("--rank", type=int, metavar="R", help="the rank of a set that is flat up to rounding")

    group = command.add_argument_group("constraints on the mean, with -inf or inf where there is no limit")
    group.add_argument("--limits", type=Path, metavar="FILE", help="lower and upper, for all coordinates or for each")
    group.add_argument("--constraints", type=Path, metavar="FILE", help="rows of coefficients, then lower and upper")

    group = command.add_argument_group(
        "reading the data",
        "All but --drop-incomplete have twins for every other file, such as --set-header, --no-set-header, "
        "--bounds-skip-lines and --start-columns.",
    )
    group.add_argument("--drop-incomplete", action="store_true", help="drop rows with missing values, and count them")
    for prefix in ("", "set-", "bounds-", "limits-", "constraints-"):
        _add_layout(group, prefix)


def _add_layout(group: Any, prefix: str = "") -> None:
    def add(name: str, meaning: str, **settings: Any) -> None:
        group.add_argument(f"--{prefix}{name}", help=SUPPRESS if prefix else meaning, **settings)

    add("columns", "use only these: names, positions counted from 1, or ranges", metavar="A,2,4-6")
    add("header", "whether the first row holds names", action=BooleanOptionalAction)
    add("row-names", "whether the first column holds names", action=BooleanOptionalAction)
    add("skip-lines", "ignore the first N lines", type=_count, default=0, metavar="N")
    add("separator", "default: the tab, semicolon, comma or space in use", type=_separator, metavar="CHARACTER")
    add("decimal-comma", "read 1,5 as 1.5", action="store_true")
    add("encoding", "default: UTF-8", default="utf-8-sig", metavar="NAME")


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"must be a whole number from 0, not {text!r}")
    return int(text)


def _separator(text: str) -> str:
    mark = text.replace("\\t", "\t")
    if len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in '."+-\r\n':
        raise ArgumentTypeError(f"must be one ASCII character that is no part of a number, not {text!r}")
    return mark
