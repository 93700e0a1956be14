"""The command's arguments and their help."""

from __future__ import annotations

from argparse import ArgumentParser, BooleanOptionalAction
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from exactfl.cli.inputs import NAMED_SETS, SET_FILES
from exactfl.errors import InvalidArgument

_EPILOGUE = "Exit codes: 0 optimal or valid, 1 failed, 2 bad input, 3 stopped early, 4 invalid proof, 130 Ctrl-C."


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
    command.add_argument("--K", "-K", type=int, help="the number of blocks")
    command.add_argument("--blocks", metavar="COLUMN", help="in place of --K, the column that holds each row's block")
    command.add_argument("--seed", type=int, default=0, help="of the shuffle that makes the blocks (default: 0)")
    command.add_argument("--objective", choices=["median", "interquartile"], default="median", help="default: median")
    command.add_argument("--search", choices=["complete", "local"], default="complete", help="local is fast and loose")
    command.add_argument("--exact", action="store_true", help="also find the optimum in rationals")
    command.add_argument("--solver", metavar="NAME", help="a cvxpy solver to use in place of HiGHS")
    command.add_argument("--progress", action=BooleanOptionalAction, help="default: a bar on long work at a terminal")
    _add_search(command, tol=1e-9)
    _add_set(command, required=True)
    _add_layout(command, "the data")


def _add_verify(command: ArgumentParser) -> None:
    command.add_argument("proof", type=Path, help="a saved certificate")
    command.add_argument("--data", type=Path, metavar="FILE", help="also check that the proof is about these rows")
    _add_set(command, required=False)
    _add_layout(command, "the data")


def _add_audit(command: ArgumentParser) -> None:
    command.add_argument("proof", type=Path, help="the certificate of a solve")
    command.add_argument("estimates", type=Path, help="a text table or a .npy file, with a row for each estimate")
    _add_search(command, tol=1e-6)
    _add_layout(command, "the estimates")


def _add_search(command: ArgumentParser, tol: float) -> None:
    command.add_argument("--certificate", type=Path, metavar="FILE", help="save the proof to this file")
    command.add_argument("--tol", type=float, default=tol, help="the relative gap to reach (default: %(default)g)")
    command.add_argument("--time-limit", type=float, metavar="SECONDS", help="stop then, with the best proof so far")


def _add_set(command: ArgumentParser, required: bool) -> None:
    group = command.add_argument_group("the set S, by name or from a file")
    choice = group.add_mutually_exclusive_group(required=required)
    choice.add_argument(
        "--set",
        choices=list(NAMED_SETS),
        help="box measures error in the l1 norm, ball in l2, and the others in the max norm",
    )
    for name, meaning in SET_FILES.items():
        choice.add_argument(f"--{name}", type=Path, metavar="FILE", help=meaning)
    group.add_argument("--bounds", type=Path, metavar="FILE", help="b for --facets, one for each row (default: 1)")


def _add_layout(command: ArgumentParser, table: str) -> None:
    group = command.add_argument_group(f"reading {table}")
    group.add_argument("--columns", metavar="A,B,C", help="use only these: names, or positions counted from 1")
    group.add_argument("--header", action=BooleanOptionalAction, help="whether the first row holds names")
    group.add_argument("--row-names", action=BooleanOptionalAction, help="whether the first column holds names")
    group.add_argument("--skip-lines", type=int, default=0, metavar="N", help="ignore the first N lines")
    group.add_argument("--separator", metavar="CHARACTER", help="default: the tab, semicolon, comma or space in use")
    group.add_argument("--decimal-comma", action="store_true", help="read 1,5 as 1.5")
    group.add_argument("--encoding", default="utf-8-sig", metavar="NAME", help="default: UTF-8")
