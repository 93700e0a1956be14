"""Beginning from earlier work: a point, a certificate of a nearby problem, or one of the same problem."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

import numpy as np

from exactfl.certificate.bounds import is_floats
from exactfl.certificate.claim import Proof, check, check_problem
from exactfl.certificate.format.constraints import same_constraints
from exactfl.certificate.rules.constraints import violation
from exactfl.errors import InvalidArgument, InvalidCertificate
from exactfl.runtime import tuning
from exactfl.solver.bound import Violated
from exactfl.solver.incumbent import Incumbent
from exactfl.solver.loop import Proposal, goal_for
from exactfl.solver.master.minimum import MinimumMaster
from exactfl.solver.resume import off_the_clock, saved_for, saved_view
from exactfl.solver.run import Run
from exactfl.storage.certificate import Certificate
from exactfl.storage.checkpoint import Checkpoint
from exactfl.storage.hints import Hints


def difference(first: Proof, second: Proof) -> str | None:
    """What makes two problems differ, if anything does."""
    agreements = {
        "other block means": np.array_equal(first.block_means, second.block_means),
        "another objective": first.trim == second.trim,
        "another set S": first.description.same_as(second.description),
        "other constraints": same_constraints(first.constraints, second.constraints),
    }
    return next((name for name, agrees in agreements.items() if not agrees), None)


def _from_checkpoint(instance: Certificate, checkpoint: Checkpoint) -> Certificate | None:
    advice = "It was left as it is. Give another path, or remove it."
    try:
        if saved := checkpoint.load():
            check_problem(saved)
    except InvalidCertificate as error:
        raise InvalidCertificate(f"the checkpoint {checkpoint.path} cannot be read: {error}. {advice}") from error
    if saved and (other := difference(saved, instance)):
        raise InvalidArgument(f"checkpoint {checkpoint.path} is for another problem, with {other}. {advice}")
    if saved and (saved.minimum is None or len(saved.points) > 1):
        raise InvalidArgument(f"checkpoint {checkpoint.path} holds an audit or an evaluation, not a solve. {advice}")
    return saved


def with_earlier_work(
    instance: Certificate, start: Certificate | None, checkpoint: Checkpoint | None
) -> tuple[Certificate, list[Certificate]]:
    """The problem with the best hints, and the unchecked certificates that are about it, the checkpoint's first."""
    found = [saved for saved in (checkpoint and _from_checkpoint(instance, checkpoint), start) if saved]
    same = [saved for saved in found if not difference(saved, instance)]
    if same:  # Directions are stated in a certificate's basis, and another machine may choose another.
        same = [saved for saved in same if np.array_equal(saved.description.basis, same[0].description.basis)]
        hints = same[0].hints if len(same[0].hints.centre) else replace(same[0].hints, centre=instance.hints.centre)
        return replace(instance, description=same[0].description, hints=hints), same
    if start and start.description.same_as(instance.description):
        return replace(instance, hints=replace(instance.hints, cuts=start.hints.cuts)), []
    return instance, []


def take_bounds(incumbent: Incumbent, earlier: list[Certificate]) -> None:
    """Check the bounds of each certificate that would improve on the incumbent's, and keep the best."""
    for saved in earlier:
        point, minimum = saved.points[0], saved.minimum
        is_lower = not incumbent.exists or point.upper.value < incumbent.upper.value
        is_lower = is_lower and (minimum is not None or not violation(saved.constraints, point.mu))
        is_higher = minimum is not None and minimum.value > incumbent.lower.value
        if is_lower or is_higher:
            with off_the_clock(incumbent.run):
                check(replace(saved, points=(point,)), incumbent.run.workers)
            incumbent.inherit(point if is_lower else None, minimum if is_higher else None)


@contextmanager
def saving(incumbent: Incumbent, checkpoint: Checkpoint | None, state: Callable[[], Certificate]) -> Iterator[None]:
    """Save as the work goes, and however it ends. Until the checkpoint's own bounds are checked, it is left alone."""
    if checkpoint is None:
        yield
        return
    incumbent.run.on_work, incumbent.run.may_go_on = lambda: checkpoint.offer(state), True
    try:
        yield
    finally:
        if incumbent.exists:
            checkpoint.save(state())


def usable_hints(run: Run) -> Hints:
    hints, d, width = run.instance.hints, run.instance.block_means.shape[1], run.geometry.width
    cuts = hints.cuts if is_floats(hints.cuts, None, width) and (np.abs(hints.cuts) < 1e100).all() else None
    return Hints(
        hints.centre if is_floats(hints.centre, d) else np.zeros(0), np.zeros((0, width)) if cuts is None else cuts
    )


class WarmMaster:
    """It first proposes the point of an unfinished tree. The real master is built only when there is work for it."""

    def __init__(self, incumbent: Incumbent, build: Callable[[], MinimumMaster]) -> None:
        self.incumbent, self.run, self._build = incumbent, incumbent.run, build
        self.given: Callable[[], Hints] = lambda: usable_hints(self.run)  # Where the real master is to begin.
        self._has_proposed = False

    @cached_property
    def real(self) -> MinimumMaster:
        master = self._build()
        if len((given := self.given()).centre):
            master.begin_near(given.centre, given.cuts)
        return master

    def propose(self) -> Proposal:
        incumbent, is_first, self._has_proposed = self.incumbent, not self._has_proposed, True
        if is_first and (view := saved_view(self.run)) and not violation(self.run.instance.constraints, view.mu):
            proposal = Proposal(view, incumbent.lower.value, self.given().cuts)
            if saved_for(incumbent, view, goal_for(incumbent, proposal, 0).radius):
                incumbent.offer_norms(view)
                return proposal
        self.run.saved = None
        return self.real.propose()

    def absorb(self, proposal: Proposal, violated: Violated) -> bool:
        return self.real.absorb(proposal, violated)

    def hints(self) -> Hints:
        if "real" not in vars(self):
            return self.given()
        cuts = self.real.highest_directions()
        return Hints(self.real.centre(), cuts[: max(tuning.MOST_HINT_ENTRIES // cuts.shape[1], 1)])
