"""Long work at a real pseudo-terminal: the bar, Ctrl-C and SIGTERM."""

import json
import os
import re
import select
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import numpy as np
import pytest

import exactfl

termios = pytest.importorskip("termios")
BAR = re.compile(rb"\[[-+.e\d]+, [-+.e\d]+\], gap [.\d]+%")
PATIENCE = 300  # Seconds. It only keeps a broken test from hanging.


@contextmanager
def hard_solve(folder, *options, sigint=signal.SIG_DFL):
    """The command on a problem that is out of reach, and the terminal that its standard error goes to."""
    np.save(folder / "hard.npy", np.random.default_rng(0).normal(size=(101, 20)))
    command = [sys.executable, "-m", "exactfl", "solve", "hard.npy", "--K", "101", "--set", "ball", "--threads", "1"]
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    with subprocess.Popen(
        [*command, "--json", *options],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=terminal,
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, sigint),
    ) as process:
        os.close(terminal)
        try:
            yield process, screen
        finally:
            process.kill()
            os.close(screen)


def watch(screen):
    """What the terminal shows, up to the first bar or the end of the process."""
    shown = b""
    with suppress(OSError):  # Linux reports a closed terminal as an error.
        while not BAR.search(shown) and select.select([screen], [], [], PATIENCE)[0] and (new := os.read(screen, 4096)):
            shown += new
    return shown


@pytest.mark.parametrize(
    ("signals", "sigint"),
    [([signal.SIGINT], signal.SIG_DFL), ([signal.SIGTERM] * 2, signal.SIG_IGN)],
    ids=["ctrl-c", "a background job under timeout"],
)
def test_a_bar_shows_and_a_signal_keeps_the_proof_so_far(tmp_path, signals, sigint):
    saving = ["--certificate", "proof.npz", "--checkpoint", "run.ckpt"]
    with hard_solve(tmp_path, *saving, "--time-limit", "60", sigint=sigint) as (process, screen):
        assert BAR.search(watch(screen))
        for number in signals:
            process.send_signal(number)
        report = json.loads(process.communicate(timeout=PATIENCE)[0])
    assert (process.returncode, report["status"]) == (130, "interrupted")
    for name in ("proof.npz", "run.ckpt"):
        claim = exactfl.verify(tmp_path / name, X=np.load(tmp_path / "hard.npy"))
        assert (claim.lower, claim.upper) == (report["lower"], report["upper"])


def test_the_bar_can_be_turned_off(tmp_path):
    with hard_solve(tmp_path, "--no-progress", "--time-limit", "3") as (process, screen):
        assert not BAR.search(watch(screen))
        report = json.loads(process.communicate(timeout=PATIENCE)[0])
    assert (process.returncode, report["status"]) == (3, "time_limit")
