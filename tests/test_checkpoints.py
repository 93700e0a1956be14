"""`checkpoint=` keeps a solve's work through limits, kills and full disks."""

import errno
import os
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from test_warm_starts import HARD, SMALL, assert_solves, solved, stopped, stopping_halfway

import exactfl
from exactfl import ExactFLWarning, InvalidArgument, InvalidCertificate, Problem, StorageError
from exactfl.solver.options import Options
from exactfl.solver.run import Run
from exactfl.storage import spool

posix = pytest.mark.skipif(os.name == "nt", reason="It needs SIGKILL or a limit on a file's size")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "proof"


@pytest.mark.parametrize("name", HARD)
def test_slices_of_a_third_end_within_five(name, path, monkeypatch):
    spent, spend = [], Run.spend
    monkeypatch.setattr(Run, "spend", lambda run, work: (spent.append(work), spend(run, work)))
    HARD[name].solve(threads=1)
    third, lower, upper = sum(spent) / 3, 0, float("inf")
    for _ in range(5):
        result = HARD[name]._solve(Options(work_limit=third, threads=1, checkpoint=path))
        claim = exactfl.verify(path, problem=HARD[name], threads=1)
        assert lower <= claim.lower == result.lower <= result.upper == claim.upper <= upper
        lower, upper = claim.lower, claim.upper
    assert_solves(result, name)
    assert os.listdir(path.parent) == ["proof"]


@pytest.mark.parametrize("problem", SMALL)
@pytest.mark.parametrize("empty", [False, True])
def test_a_finished_checkpoint_is_the_certificate(problem, empty, path):
    if empty:
        path.touch()
    result = problem.solve(checkpoint=path)
    assert exactfl.verify(path, problem=problem, checker="reference").upper == result.upper
    assert problem.solve(checkpoint=str(path)).statistics.rounds == 0


def test_a_saved_certificate_serves_as_a_checkpoint_and_the_better_start_wins(path):
    stopped("subsets").certificate.save(path)
    result = HARD["subsets"].solve(checkpoint=path, start=solved("subsets"), threads=1)
    assert result.statistics.nodes == 0
    assert exactfl.verify(path, threads=1).upper == solved("subsets").upper


def test_a_file_that_is_not_this_solves_is_left_as_it_is(path):
    problem = SMALL[0]
    result, Y = problem.solve(), problem.block_means
    others = SMALL[1], Problem(Y + 1, problem.S, 7), Problem(Y, problem.S, 7, objective="interquartile")
    cases = [(other.solve().certificate, InvalidArgument, "another problem") for other in others]
    cases.append((exactfl.audit(result, [0, 0]).certificate, InvalidArgument, "an audit"))
    forged = {"minimum": type(result.certificate.minimum)(result.certificate.minimum.value)}
    cases.append((exactfl.Certificate(**vars(result.certificate) | forged), InvalidCertificate, "do not prove"))
    cases.append((SimpleNamespace(save=lambda path: path.write_text("1,2")), InvalidCertificate, "cannot be read"))
    for certificate, error, reason in cases:
        certificate.save(path)
        before = path.read_bytes()
        with pytest.raises(error, match=reason):
            problem.solve(checkpoint=path)
        assert (path.read_bytes(), os.listdir(path.parent)) == (before, ["proof"])


def test_a_bad_path_is_refused_before_any_work(tmp_path):
    for bad in (tmp_path, tmp_path / "missing" / "proof"):
        with pytest.raises(StorageError, match="cannot save"):
            SMALL[0].solve(checkpoint=bad, progress=pytest.fail)
    with pytest.raises(InvalidArgument, match="checkpoint must be a path"):
        SMALL[0].solve(checkpoint=True)


@pytest.mark.parametrize("cause", [KeyboardInterrupt, RuntimeError])
def test_any_stop_is_saved(cause, path):
    with stopping_halfway("subsets", cause), pytest.raises(cause):
        HARD["subsets"].solve(checkpoint=path, threads=1)
    result = HARD["subsets"].solve(checkpoint=path, threads=1)
    assert_solves(result, "subsets")
    assert result.statistics.nodes < 0.8 * solved("subsets").statistics.nodes


@posix
def test_a_full_disk_still_gives_the_result(path):
    import resource

    limits, _ = resource.getrlimit(resource.RLIMIT_FSIZE), solved("subsets")
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.warns(ExactFLWarning, match="checkpoint is not up to date"):
            result = HARD["subsets"].solve(checkpoint=path, threads=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_solves(result, "subsets")
    assert exactfl.verify(path, threads=1).upper > result.upper
    assert os.listdir(path.parent) == ["proof"]


def test_a_full_temporary_folder_still_gives_the_bounds_so_far(path, monkeypatch):
    def no_space(**_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.warns(ExactFLWarning) as caught:
        patch.setattr(spool, "MEMORY_BYTES", 100_000)
        patch.setattr(spool, "tempfile", SimpleNamespace(TemporaryFile=no_space))
        result = HARD["subsets"].solve(checkpoint=path, threads=1)
    assert "TMPDIR" in str(caught[0].message)
    assert (result.status, result.upper) == ("proof_limit", exactfl.verify(path, threads=1).upper)
    assert_solves(HARD["subsets"].solve(checkpoint=path, threads=1), "subsets")


# It saves after every task, and slowly, so that most kills land inside a save.
CHILD = """
import os, sys, time
from test_warm_starts import HARD
from exactfl.storage import checkpoint
checkpoint.SHORTEST_PAUSE = checkpoint.LONGEST_PAUSE = 0
offer, sync, told = checkpoint.Checkpoint.offer, os.fsync, []
os.fsync = lambda file: (time.sleep(0.002), sync(file))
def offer_and_tell(self, state):
    offer(self, state)
    self._finish()
    if (saved := state().hints.unfinished) and len(saved.tree.chunks.index) not in told:
        told.append(len(saved.tree.chunks.index))
        if len(told) > 1:
            print(flush=True)
        time.sleep(60 * (len(told) == 4))
checkpoint.Checkpoint.offer = offer_and_tell
HARD["smooth"].solve(threads=1)
for _ in sys.stdin:
    if not os.fork():
        print(os.getpid(), flush=True)
        HARD["smooth"].solve(checkpoint=sys.argv[1], threads=1)
        time.sleep(60)
        os._exit(0)
    print("status", os.wait()[1], flush=True)
"""


@posix
def test_a_kill_at_any_moment_leaves_a_file_that_resumes(path):
    assert solved("smooth").statistics.searches == 1  # A violated tree begins again, and would shrink the file.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    pipes, sizes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}, []
    with subprocess.Popen([sys.executable, "-c", CHILD, path], env=environment, **pipes) as parent:
        for kill in range(20):
            print(file=parent.stdin, flush=True)
            solver = int(parent.stdout.readline())
            parent.stdout.readline()
            time.sleep(0.0005 * kill)
            os.kill(solver, signal.SIGKILL)
            assert next(filter(str.strip, parent.stdout)) == f"status {signal.SIGKILL:d}\n"
            claim = exactfl.verify(path, problem=HARD["smooth"], threads=1)
            assert set(os.listdir(path.parent)) <= {"proof", ".proof.draft"}
            sizes.append(4 * claim.certificate.hints.unfinished.tree.chunks.index[:, 2].sum())
            if sizes[-1] > solved("smooth").certificate.proof_bytes / 2:
                break
    assert sizes == sorted(set(sizes))
    assert len(sizes) > 1
    assert_solves(HARD["smooth"].solve(checkpoint=path, threads=1), "smooth")
    assert os.listdir(path.parent) == ["proof"]
