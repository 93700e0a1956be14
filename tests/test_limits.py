"""However a solve is cut short and wherever it runs, its status is truthful and its bounds are proved."""

import gc
import multiprocessing
import pickle
import signal
import subprocess
import sys
import tempfile
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import highspy
import numpy as np
import pytest
from hard_problems import make_trial, solve
from verdicts import fault, saved_bytes

import exactfl
from exactfl import Ellipsoid, FiniteSet, Polytope, Problem
from exactfl.backends.highs import Highs
from exactfl.certificate.geometry import base as geometry
from exactfl.certificate.geometry import geometry_of
from exactfl.certificate.geometry.view import View
from exactfl.certificate.rules import cuts, members, nearby
from exactfl.runtime import tuning
from exactfl.runtime.deadline import Deadline, Stop, deadline
from exactfl.search import queue as complete
from exactfl.search.local import iterated as local
from exactfl.search.scaled import ScaledProblem
from exactfl.storage import spool

PATIENCE = 300  # Seconds. It only keeps a broken test from hanging.
SETS = {
    "box": Polytope.box,
    "cross": Polytope.cross,
    "ball": Ellipsoid.ball,
    "finite": lambda d: FiniteSet(np.random.default_rng(1).normal(size=(10 * d, d))),
}
CONVEX = ("box", "cross", "ball")
CHILD_PREAMBLE = """
import pickle, sys
import numpy as np
import exactfl
def problem(K, d, S=exactfl.Polytope.box):
    return exactfl.Problem(np.random.default_rng(0).normal(size=(K, d)), S(d), K)
"""


def problem_of(set_name, K, d):
    return Problem(np.random.default_rng(0).normal(size=(K, d)), SETS[set_name](d), K)


@cache
def solved(set_name):
    """Large enough that its proof is made in several pieces."""
    result = problem_of(set_name, 31, 7).solve(threads=1)
    assert result.status == "optimal"
    return result


def assert_proved(outcome, status, optimum=None):
    assert outcome.status == status
    claim = exactfl.verify(outcome.certificate, X=outcome.problem.X, S=outcome.problem.S)
    assert (claim.lower, claim.upper, claim.mu.tolist()) == (outcome.lower, outcome.upper, outcome.mu.tolist())
    assert 0 <= outcome.lower <= outcome.upper < np.inf
    assert (outcome.gap <= 1e-9 * outcome.upper + outcome.resolution) == (status == "optimal")
    if optimum:
        assert outcome.lower <= optimum.upper and optimum.lower <= outcome.upper


def interrupt_when(condition):
    """A progress callback that acts as one press of Ctrl-C."""
    pressed = []

    def callback(snapshot):
        if not pressed and condition(snapshot):
            pressed.append(snapshot)
            raise KeyboardInterrupt

    return callback


@contextmanager
def child(script, *arguments):
    command = [sys.executable, "-c", CHILD_PREAMBLE + textwrap.dedent(script), *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        watchdog = threading.Timer(PATIENCE, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


def answer_of(process):
    """The pickle that a child prints last."""
    output = process.stdout.read()
    assert process.wait() == 0
    return pickle.loads(output)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("set_name", SETS)
def test_no_time_at_all(set_name):
    optimum = solved(set_name)
    assert_proved(optimum.problem.solve(time_limit=0), "time_limit", optimum)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("set_name", CONVEX)
def test_too_little_time(set_name):
    problem = problem_of(set_name, 101, 20)
    result = problem.solve(time_limit=0.2)
    assert_proved(result, "time_limit")
    for limit in 0, 0.05:
        evaluation = problem.evaluate(result.mu, time_limit=limit)
        assert_proved(evaluation, "time_limit")
        assert evaluation.lower <= result.upper and result.lower <= evaluation.upper


@pytest.fixture
def as_if_large(monkeypatch):
    """Small problems take the paths of large ones. Returns a list that gets an entry for each batch of products."""
    for set_name in SETS:  # They are cached, so they must be solved before anything is patched.
        solved(set_name)
    batches, height_bounds = [], members.height_bounds
    monkeypatch.setattr(geometry, "BATCH_ENTRIES", 100)
    monkeypatch.setattr(nearby, "_MOST_MEMBER_PRODUCTS", 0)
    monkeypatch.setattr(tuning, "BRIEF_PASS", 0)
    monkeypatch.setattr(tuning, "BRIEF_RATIONALS", 0)
    monkeypatch.setattr(members, "height_bounds", lambda *given: batches.append(1) or height_bounds(*given))
    return batches


@pytest.mark.parametrize("allowed", [0, 3])
def test_the_first_pass_over_a_finite_set_is_cut_short(allowed, as_if_large, monkeypatch):
    optimum = solved("finite")
    monkeypatch.setattr(Deadline, "elapsed", property(lambda _: len(as_if_large)))
    result = optimum.problem.solve(time_limit=allowed)
    assert len(as_if_large) == allowed
    as_if_large.clear()
    evaluation = optimum.problem.evaluate(optimum.mu, time_limit=allowed)
    assert len(as_if_large) == allowed + (allowed > 0)  # The checker takes the best member once more.
    assert (evaluation.lower > 0) == (allowed > 0)
    assert_proved(result, "time_limit", optimum)
    assert_proved(evaluation, "time_limit", optimum)


def test_a_large_finite_set_needs_no_rationals_for_a_value(as_if_large, monkeypatch):
    optimum = solved("finite")
    assert_proved(optimum.problem.solve(), "optimal", optimum)
    assert optimum.problem.solve(exact=True).exact_value == pytest.approx(optimum.upper)
    monkeypatch.setattr(members, "heights_exactly", lambda *_: pytest.fail("rationals were used"))
    assert_proved(optimum.problem.evaluate(optimum.mu, tol=1e-9), "optimal", optimum)


@pytest.mark.parametrize("set_name", SETS)
def test_an_audit_with_no_time_takes_one_batch_of_cuts(set_name, as_if_large, monkeypatch):
    optimum, sizes, highest_cuts = solved(set_name), [], cuts.highest_cuts

    def counting(view, cuts, points):
        sizes.append(len(cuts.gauges))
        return highest_cuts(view, cuts, points)

    monkeypatch.setattr("exactfl.analysis.stack.highest_cuts", counting)
    report = exactfl.audit(optimum, optimum.mu + np.eye(7), time_limit=0)
    assert report.status == "time_limit" and sizes == [2]
    assert exactfl.verify(report.certificate).value_upper.tolist() == report.value_upper.tolist()


def test_an_exact_solve_that_is_cut_short_claims_no_exact_answer():
    result = solved("box").problem.solve(exact=True, time_limit=0)
    assert_proved(result, "time_limit", solved("box"))
    assert result.exact_mu is result.exact_value is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("set_name", CONVEX)
def test_a_local_search_proves_loose_bounds(set_name):
    result = solved(set_name).problem.solve(search="local")
    assert_proved(result, "local", solved(set_name))
    assert result.statistics.nodes == 0 and result.lower > 0.9 * solved(set_name).lower


@pytest.mark.parametrize("set_name", ["box", "ball"])
def test_the_limit_on_a_proofs_size_has_its_own_status_and_warns(set_name, monkeypatch):
    optimum = solved(set_name)
    limit = optimum.certificate.proof_bytes // 4
    monkeypatch.setattr(complete, "MAX_PROOF_BYTES", limit)
    with pytest.warns(exactfl.ExactFLWarning, match="size limit") as caught:
        result = exactfl.solve(optimum.problem.X, optimum.problem.S, 31)
    assert_proved(result, "proof_limit", optimum)
    assert result.certificate.proof_bytes <= limit
    assert [warning.filename for warning in caught] == [__file__]


def test_spilled_proofs_last_as_long_as_their_result(monkeypatch, tmp_path):
    optimum, files, open_file = solved("box"), [], tempfile.TemporaryFile

    def spill(**options):
        files.append(open_file(dir=tmp_path, **options))
        return files[-1]

    monkeypatch.setattr(spool, "MEMORY_BYTES", 100)
    monkeypatch.setattr(tempfile, "TemporaryFile", spill)
    result = optimum.problem.solve(threads=2)
    gc.collect()
    assert sum(not file.closed for file in files) == 1
    assert_proved(result, "optimal", optimum)
    del result
    gc.collect()
    assert all(file.closed for file in files) and not list(tmp_path.iterdir())


@pytest.mark.parametrize("set_name", SETS)
@pytest.mark.parametrize("moment", ["first bound", "lower bound"])
def test_ctrl_c_carries_a_proved_result(moment, set_name):
    optimum, threads = solved(set_name), threading.active_count()
    callback = interrupt_when(lambda snapshot: moment == "first bound" or snapshot.lower > 0)
    with pytest.raises(exactfl.Interrupted) as caught:
        optimum.problem.solve(progress=callback, threads=2)
    assert_proved(caught.value.result, "interrupted", optimum)
    assert threading.active_count() == threads


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send SIGINT to one process")
def test_a_real_signal_in_the_middle_of_a_proof():
    script = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
        told = []
        def tell(snapshot):
            if snapshot.nodes and not told:
                told.append(True)
                print("proving", flush=True)
        try:
            problem(63, 20, exactfl.Ellipsoid.ball).solve(threads=2, progress=tell)
        except exactfl.Interrupted as stop:
            pickle.dump(stop.result, sys.stdout.buffer)
    """
    with child(script) as process:
        assert process.stdout.readline() == b"proving\n"
        process.send_signal(signal.SIGINT)
        result = answer_of(process)
    assert_proved(result, "interrupted")
    assert result.lower > 0


def proof_on_two_threads(set_name):
    return saved_bytes(solved(set_name).problem.solve(threads=2).certificate)


def test_several_threads_solve_at_once():
    names = [*SETS, *SETS]
    expected = [saved_bytes(solved(name).certificate) for name in names]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(proof_on_two_threads, names)) == expected


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="There is no fork here")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_solves_after_its_parent_has():
    expected = proof_on_two_threads("box")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(proof_on_two_threads, ["box"]).get(PATIENCE) == expected


@pytest.mark.parametrize("order", ["theirs ours theirs", "ours theirs ours"])
def test_beside_a_user_of_highs_with_their_own_threads(order):
    script = """
        import highspy
        from exactfl.backends.highs import Highs
        def theirs():
            model = highspy.Highs()
            model.setOptionValue("output_flag", False)
            model.setOptionValue("threads", 3)
            model.minimize(model.addVariable(lb=1))
            return model.modelStatusToString(model.getModelStatus()).lower()
        def ours():  # A solve survives a failed master, so its status alone would show nothing.
            answers, master = [], Highs.master
            Highs.master = lambda *arguments: answers.append(master(*arguments)) or answers[-1]
            status = problem(9, 3).solve().status
            return str(status) if answers and all(answers) else "the master failed"
        pickle.dump([globals()[name]() for name in sys.argv[1].split()], sys.stdout.buffer)
    """
    with child(script, order) as process:
        assert answer_of(process) == ["optimal"] * 3


GARBAGE = {
    "nothing": lambda count, width: None,
    "NaN": lambda count, width: (np.full(width, np.nan), np.full(count, np.nan)),
    "infinity": lambda count, width: (np.full(width, np.inf), np.full(count, np.inf)),
    "zeros": lambda count, width: (np.zeros(width), np.zeros(count)),
    "huge": lambda count, width: (np.full(width, 1e300), np.full(count, 1e300)),
    "noise": lambda count, width: tuple(np.random.default_rng(0).normal(size=size) for size in (width, count)),
}


def assert_right_despite(failures, set_name):
    trial = make_trial(0, set_name=set_name, objective="median", rows="continuous", scale="plain", K=7, d=3)
    assert fault(trial, solve(trial)) is None
    assert failures


@pytest.mark.parametrize("set_name", ["facets", "hull", "ball", "finite"])
@pytest.mark.parametrize("garbage", GARBAGE)
def test_a_master_that_returns_garbage(garbage, set_name, monkeypatch):
    calls = []
    monkeypatch.setattr(Highs, "master", lambda _, lp, __: calls.append(1) or GARBAGE[garbage](*lp.slopes.shape))
    assert_right_despite(calls, set_name)


@pytest.mark.parametrize("set_name", ["facets", "ball", "finite"])
def test_highs_reporting_an_error(set_name, monkeypatch):
    calls = []
    monkeypatch.setattr(highspy.Highs, "run", lambda _: calls.append(1) or highspy.HighsStatus.kError)
    assert_right_despite(calls, set_name)


def test_an_install_with_no_writable_cache():
    """Permissions do not bind root, so writes are refused by a mock. A finite set needs only the small kernels."""
    script = """
        import os, tempfile
        def refuse(*arguments, **options):
            raise PermissionError("Read-only file system")
        os.makedirs = tempfile.TemporaryFile = refuse
        from exactfl.data.block_kernels import add_rows
        from exactfl.search.subsets.kernel import _search_subsets
        folders = [kernel.stats.cache_path for kernel in (add_rows, _search_subsets)]
        pickle.dump((folders, problem(5, 2, exactfl.FiniteSet.axes).solve()), sys.stdout.buffer)
    """
    with child(script) as process:
        folders, result = answer_of(process)
    assert folders == [None, None]
    assert_proved(result, "optimal")


def test_a_long_kernel_halts_when_its_work_is_called_off(monkeypatch):
    """One climb here takes thousands of pivots. Halted at its first poll, it must not finish its starts."""
    rng = np.random.default_rng(0)
    S = exactfl.Polytope(rng.normal(size=(400, 200)))
    model = ScaledProblem(View(geometry_of(S.description), rng.normal(size=(1001, 200)), 250, np.zeros(200)), 4)
    done, climb = [], local.climb
    monkeypatch.setattr(local, "climb", lambda *arguments: done.append(climb(*arguments)[0]))

    with pytest.raises(Stop), deadline(0):
        local.local_maxima(model.arrays, rng.normal(size=(500, 200)), budget=1e15)
    assert done[0] < 500
