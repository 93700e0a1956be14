"""Saving, loading, pickling and spilling keep a certificate whole."""

import copy
import errno
import gc
import io
import math
import os
import pickle
import tempfile
from types import SimpleNamespace

import numpy as np
import pytest
from drafts import SAVED, Draft

import exactfl
from exactfl import InvalidCertificate, StorageError
from exactfl.certificate.format import container
from exactfl.certificate.format.opcodes import Chunk
from exactfl.storage import spool, writer
from exactfl.storage.certificate import Certificate
from exactfl.storage.spool import Shelf

CHUNKS = [Chunk(n % 2, 1, np.arange(length, dtype=np.uint32) + n) for n, length in enumerate([5, 20, 1, 7, 3000])]


def contents(path):
    return Draft.load(path).changed(version=2).members()


def listed(chunks):
    return [(chunk.kind, chunk.nodes, chunk.words.tolist()) for chunk in chunks]


def no_space(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def spill_to(opener, monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 40)
    monkeypatch.setattr(spool, "tempfile", SimpleNamespace(TemporaryFile=opener))


class SmallDisk(io.FileIO):
    room = 0

    def write(self, data):
        return no_space() if self.tell() + len(data) > self.room else super().write(data)


@pytest.fixture
def certificate():
    return Certificate.load(SAVED["facets-chords-outlier"])


@pytest.fixture
def large(monkeypatch):
    """Every file counts as too large to be read whole."""
    monkeypatch.setattr(container, "HELD_BYTES", 0)


@pytest.fixture
def old(tmp_path):
    (tmp_path / "proof").write_bytes(b"old")
    return tmp_path / "proof"


@pytest.fixture
def spilled(monkeypatch, tmp_path):
    """The temporary files that spools open, which they now do after 40 bytes."""
    files = []
    spill_to(lambda **how: files.append(tempfile.TemporaryFile(dir=tmp_path, **how)) or files[-1], monkeypatch)  # noqa: SIM115
    return files


@pytest.mark.parametrize("passed", [lambda c: c, copy.deepcopy, lambda c: pickle.loads(pickle.dumps(c))])
@pytest.mark.parametrize("name", SAVED)
def test_a_round_trip_changes_nothing(name, passed, tmp_path, monkeypatch):
    if "pooled" in name or Draft.load(SAVED[name]).claim["version"] == 1:
        monkeypatch.setattr(writer, "MOST_LISTED", 0 if "pooled" in name else math.inf)
    certificate = passed(Certificate.load(SAVED[name]))
    exactfl.verify(certificate, threads=1)
    certificate.save(tmp_path / "proof")
    assert contents(tmp_path / "proof") == contents(SAVED[name])
    assert os.listdir(tmp_path) == ["proof"]


def test_equal_certificates_make_equal_files(certificate, tmp_path):
    certificate.save(tmp_path / "first")
    Certificate.load(tmp_path / "first").save(str(tmp_path / "second"))
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot replace an open file")
def test_a_loaded_certificate_outlives_its_file(large, certificate, old):
    certificate.save(old)
    loaded = Certificate.load(old)
    loaded.save(old)
    assert contents(old) == contents(SAVED["facets-chords-outlier"])
    old.unlink()
    exactfl.verify(loaded, threads=1)


def test_a_file_cut_short_after_loading_is_neither_accepted_nor_saved(large, certificate, old, tmp_path):
    certificate.save(old)
    loaded = Certificate.load(old)
    os.truncate(old, old.stat().st_size - 1000)
    with pytest.raises(InvalidCertificate):
        exactfl.verify(loaded, threads=1)
    with pytest.raises(InvalidCertificate, match="a size that the file does not back"):
        loaded.save(tmp_path / "copy")
    assert os.listdir(tmp_path) == ["proof"]


@pytest.mark.parametrize("room", [0, 100, 2000, 4000, 5600])
def test_a_full_disk_is_a_clear_error_that_leaves_the_old_file(room, certificate, old, monkeypatch):
    monkeypatch.setattr(SmallDisk, "room", room)
    monkeypatch.setattr(writer, "open", lambda path, mode: io.BufferedWriter(SmallDisk(path, mode), 64), raising=False)
    with pytest.raises(StorageError, match=f"cannot save the certificate to .*proof: {os.strerror(errno.ENOSPC)}"):
        certificate.save(old)
    assert old.read_bytes() == b"old"
    assert os.listdir(old.parent) == ["proof"]


@pytest.mark.parametrize("call", ["fsync", "replace"])
@pytest.mark.parametrize(("cause", "raised"), [(OSError, StorageError), (KeyboardInterrupt, KeyboardInterrupt)])
def test_a_late_failure_leaves_the_old_file(call, cause, raised, certificate, old, monkeypatch):
    def fail(*_):
        assert old.read_bytes() == b"old"
        raise cause

    monkeypatch.setattr(os, call, fail)
    with pytest.raises(raised):
        certificate.save(old)
    assert old.read_bytes() == b"old"
    assert os.listdir(old.parent) == ["proof"]


@pytest.mark.parametrize("name", ["", "missing/proof", "x" * 5000])
def test_a_bad_path_is_a_clear_error(name, certificate, tmp_path):
    with pytest.raises(StorageError, match="cannot save the certificate"):
        certificate.save(tmp_path / name)


@pytest.mark.skipif(os.name == "nt", reason="Links need a privilege on Windows")
def test_saving_follows_a_link(certificate, old):
    (link := old.with_name("link")).symlink_to(old)
    certificate.save(link)
    assert link.is_symlink()
    exactfl.verify(old, threads=1)


@pytest.mark.parametrize("positioned", [True, False])
def test_a_spool_spills_in_order_and_cleans_up(positioned, spilled, tmp_path, monkeypatch):
    if not positioned:
        monkeypatch.delattr(os, "preadv", raising=False)
    chunks = spool.Spool(CHUNKS[:1])
    assert not spilled
    for count in range(2, len(CHUNKS) + 1):
        chunks.append(CHUNKS[count - 1])
        assert listed(chunks) == listed(CHUNKS[:count])
        next(chunk for chunk in chunks if chunk.kind)  # A reader that stops early must not move the writer.
    assert listed(pickle.loads(pickle.dumps(chunks))) == listed(CHUNKS)
    assert chunks.index.tolist() == [[kind, cases, len(words)] for kind, cases, words in CHUNKS]
    assert os.fstat(spilled[0].fileno()).st_size == chunks.bytes - CHUNKS[0].words.nbytes - CHUNKS[2].words.nbytes
    del chunks
    gc.collect()
    assert all(file.closed for file in spilled)
    assert not os.listdir(tmp_path)


def test_reading_a_shelf_does_not_misplace_the_next_tree(spilled, monkeypatch):
    monkeypatch.delattr(os, "preadv", raising=False)
    shelf, parts = Shelf(), []
    for chunk in CHUNKS:
        parts.append(shelf.store(spool.Spool([chunk])))
        assert [listed(part) for part in reversed(parts)][::-1] == [listed([chunk]) for chunk in CHUNKS[: len(parts)]]


def test_a_spilled_proof_is_the_same_proof(spilled, tmp_path, monkeypatch):
    problem = exactfl.Problem(np.random.default_rng(0).normal(size=(9, 3)), exactfl.Ellipsoid.ball(3), 9)
    problem.solve(threads=1).certificate.save(tmp_path / "spilled")
    assert spilled
    monkeypatch.undo()
    problem.solve(threads=1).certificate.save(tmp_path / "held")
    assert contents(tmp_path / "spilled") == contents(tmp_path / "held")
    exactfl.verify(tmp_path / "spilled", X=problem.X, S=problem.S, threads=1)


def test_a_full_temporary_folder_is_a_clear_error(tmp_path, monkeypatch):
    spill_to(lambda **_: SmallDisk(tmp_path / "spill", "x+"), monkeypatch)
    with pytest.raises(StorageError, match="Free some space, or set TMPDIR"):
        spool.Spool(CHUNKS)
