"""A checkpoint's file is a whole certificate at every moment, and each save writes only what is new."""

import io
import json
import multiprocessing
import os
import struct
from dataclasses import replace

import numpy as np
import pytest
from drafts import SAVED

import exactfl
from exactfl import Certificate, ExactFLWarning, InvalidCertificate, StorageError
from exactfl.certificate import reference
from exactfl.certificate.format.opcodes import Chunk
from exactfl.storage import journal
from exactfl.storage.checkpoint import Checkpoint
from exactfl.storage.hints import Hints, Unfinished
from exactfl.storage.spool import Spool

pytestmark = pytest.mark.skipif(os.name == "nt", reason="They need locks, forks and limits on a file's size")
SOLVED, CHUNK_BYTES = Certificate.load(SAVED["metric-chunks"]), 40_000


def chunk(number):
    return Chunk(0, 1, np.full(CHUNK_BYTES // 4, number, np.uint32))


def with_unfinished(chunks):
    (point,) = SOLVED.points
    unfinished = Unfinished(point.mu, replace(point.upper.tree, chunks=chunks))
    return replace(SOLVED, hints=Hints(point.mu, np.ones((40, 3)), unfinished))


def saved_numbers(path):
    """Both checkers must accept the file."""
    claim = exactfl.verify(path, threads=1)
    assert reference.check(path) == reference.check(SAVED["metric-chunks"])
    return [number for *_, words in claim.certificate.hints.unfinished.tree.chunks for number in set(words.tolist())]


def test_a_growing_tree_is_written_once_even_across_runs(tmp_path):
    path, inodes = tmp_path / "proof", set()
    for run in range(3):
        with Checkpoint(path) as checkpoint:
            loaded = checkpoint.load()
            spool = Spool(earlier=loaded and loaded.hints.unfinished.tree.chunks)
            for number in range(4 * run, 4 * run + 4):
                spool.append(chunk(number))
                checkpoint.save(with_unfinished(spool))
                inodes.add(path.stat().st_ino)
        assert saved_numbers(path) == list(range(4 * run + 4))
    assert len(inodes) == 1
    assert path.stat().st_size < 1.2 * 12 * CHUNK_BYTES
    assert os.listdir(tmp_path) == ["proof"]


def test_abandoned_trees_do_not_pile_up(tmp_path):
    with Checkpoint(tmp_path / "proof") as checkpoint:
        for number in range(20):
            checkpoint.save(with_unfinished(Spool([chunk(number)])))
            assert (tmp_path / "proof").stat().st_size < 3 * CHUNK_BYTES
    assert saved_numbers(tmp_path / "proof") == [19]


def test_a_save_holds_the_tree_as_it_was_when_offered(tmp_path):
    spool = Spool([chunk(0)])
    with Checkpoint(tmp_path / "proof") as checkpoint:
        checkpoint.offer(lambda: with_unfinished(spool))
        spool.append(chunk(1))
    assert saved_numbers(tmp_path / "proof") == [0]


def test_the_file_is_whole_halfway_through_any_write(tmp_path, monkeypatch):
    path, states = tmp_path / "proof", set()

    class Watched(io.FileIO):
        def write(self, data):
            data = bytes(data)
            count = super().write(data if len(data) <= 512 else data[: len(data) // 2])  # A sector is not torn.
            states.update([path.read_bytes()] if path.exists() else [])
            return count

    monkeypatch.setattr(journal, "open", lambda *how: io.BufferedWriter(Watched(*how), 64), raising=False)
    with Checkpoint(path) as checkpoint:
        for numbers in ([0, 1, 2], [3]):
            spool = Spool()
            for number in numbers:
                spool.append(chunk(number))
                checkpoint.save(with_unfinished(spool))
    monkeypatch.undo()
    assert len(states) > 20
    for state in states:
        path.write_bytes(state)
        before = saved_numbers(path)
        assert before in ([0], [0, 1], [0, 1, 2], [3])
        with Checkpoint(path) as checkpoint:
            checkpoint.save(with_unfinished(Spool([chunk(9)], checkpoint.load().hints.unfinished.tree.chunks)))
        assert saved_numbers(path) == [*before, 9]


@pytest.mark.parametrize("fresh", [False, True])
def test_a_full_disk_warns_and_leaves_the_last_save(fresh, tmp_path):
    import resource

    path, spool, limits = tmp_path / "proof", Spool([chunk(0)]), resource.getrlimit(resource.RLIMIT_FSIZE)
    with Checkpoint(path) as checkpoint:
        checkpoint.save(with_unfinished(spool))
        if fresh:
            with_unfinished(spool).save(path)
        before = path.read_bytes()
        spool.append(chunk(1))
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 1000, limits[1]))
        try:
            with pytest.warns(ExactFLWarning, match="checkpoint is not up to date"):
                checkpoint.save(with_unfinished(spool))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert (path.read_bytes(), os.listdir(tmp_path)) == (before, ["proof"])
        checkpoint.save(with_unfinished(spool))
    assert saved_numbers(path) == [0, 1]


def test_two_solves_cannot_share_a_checkpoint(tmp_path):
    with Checkpoint(tmp_path / "proof") as first:
        for _ in range(3):
            with pytest.raises(StorageError, match="another solve is using it"):
                Checkpoint(tmp_path / "proof")
            first.save(SOLVED)
    with Checkpoint(tmp_path / "proof") as second:
        assert second.load()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_worker_does_not_keep_the_lock(tmp_path):
    SOLVED.save(tmp_path / "proof")
    with Checkpoint(tmp_path / "proof"):
        pool = multiprocessing.get_context("fork").Pool(1)
        pool.apply(int)
    with pool, Checkpoint(tmp_path / "proof") as checkpoint:
        assert checkpoint.load()


def journal_of(directory, content=b""):
    text = directory if isinstance(directory, bytes) else json.dumps(directory).encode()
    return b"exactfl journal\n" + struct.pack("<QQ", 32 + len(content), len(text)) + content + text


@pytest.mark.parametrize(
    "content",
    [
        journal_of({})[:20],
        journal_of({})[:-1],
        journal_of([]),
        journal_of(b'{"claim.json": [], "claim.json": []}'),
        *(journal_of({"claim.json": [extent]}, b"{}") for extent in ([32, 2**62], [-1, 2], [32, -2], [32.0, 2], [32])),
    ],
)
def test_a_damaged_journal_is_rejected(content, tmp_path):
    (tmp_path / "proof").write_bytes(content)
    with pytest.raises(InvalidCertificate):
        exactfl.verify(tmp_path / "proof")
    with pytest.raises(reference.Rejected):
        reference.check(tmp_path / "proof")
