"""Going on with the tree that an earlier run left unfinished. Its chunks are checked again, and not searched again."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from exactfl.certificate.bounds import check_lengths, check_tree_header, is_numbers
from exactfl.certificate.format.container import demand
from exactfl.certificate.format.opcodes import CELLS, SUBSETS
from exactfl.certificate.geometry.view import View
from exactfl.certificate.tree.nodes import walk
from exactfl.errors import InvalidCertificate, warn
from exactfl.numerics.rationals import Rational, exactly, rational
from exactfl.runtime import tuning
from exactfl.runtime.deadline import deadline, present
from exactfl.search.queue import BranchAndBound
from exactfl.search.scaled import ScaledProblem
from exactfl.solver.incumbent import Incumbent
from exactfl.solver.run import Run
from exactfl.solver.trees import Trees
from exactfl.storage.hints import Unfinished


@contextmanager
def off_the_clock(run: Run) -> Iterator[None]:
    """If checking counted towards the time limit, a long proof could use up every later run before it grew."""
    clocks = {run.deadline, present()}
    with deadline() as own:
        try:
            yield
        finally:
            for clock in clocks:
                clock.start += own.elapsed


@contextmanager
def _dropping_if_invalid(run: Run) -> Iterator[None]:
    try:
        yield
    except InvalidCertificate as error:
        run.saved = None
        warn(f"The unfinished tree that was loaded is not used, because {error}.")


def saved_view(run: Run) -> View | None:
    """The view from the saved tree's point, if there is one and it is well formed."""
    if run.saved:
        with _dropping_if_invalid(run):
            demand(is_numbers(run.saved.mu, run.instance.block_means.shape[1]), "its point is not d finite numbers")
            check_lengths(view := run.view(run.saved.mu), run.saved.mu[None])
            check_tree_header(view, run.saved.tree)
            return view
    return None


def saved_for(incumbent: Incumbent, view: View, radius: Rational) -> Unfinished | None:
    """The saved tree, if it is at this point and would close the gap. What closed a node does so at a larger radius."""
    run = incumbent.run
    if not (run.saved and saved_view(run) and np.array_equal(exactly(run.saved.mu), exactly(view.mu))):
        return None
    tree = run.saved.tree
    closes = tree.bound <= radius or tree.bound - incumbent.lower.value <= run.share(1, tree.bound)
    if not closes or radius > tree.bound * rational(tuning.MOST_RESUMED_GROWTH):
        return None
    if not np.array_equal(ScaledProblem(view, tree.unit).exponents, tree.exponents):
        return None
    return run.saved._replace(tree=replace(tree, radius=tree.radius + max(radius - tree.bound, 0)))


def replant(trees: Trees, saved: Unfinished) -> BranchAndBound | None:
    run, kinds = trees.run, saved.tree.chunks.index[:, 0]
    with _dropping_if_invalid(run), off_the_clock(run):
        nodes = walk(trees.view, saved.tree, run.workers)
        run.relaxed = saved.relaxed
        search = trees.search(nodes.checker, CELLS if saved.tree.frame and CELLS in kinds[:1] else SUBSETS)
        search.resume(saved, nodes)
        run.growing, run.saved, run.may_go_on = search, None, True
        return search
    return None
