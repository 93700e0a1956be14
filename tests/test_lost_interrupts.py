"""numba swallows a Ctrl-C that lands while it unpacks a kernel's arguments, or turns it into a SystemError."""

import signal

import numpy as np
import pytest

import exactfl
from exactfl.certificate.geometry.view import View

PROBLEM = exactfl.Problem(np.random.default_rng(0).normal(size=(45, 3)), exactfl.Polytope.box(3), 9)
CALLS = {
    "solve": lambda result: PROBLEM.solve(),
    "evaluate": lambda result: PROBLEM.evaluate(np.ones(3)),
    "audit": lambda result: exactfl.audit(result, np.ones(3)),
    "range": lambda result: result.minimizer_range(np.ones(3)),
    "verify": lambda result: exactfl.verify(result.certificate),
}


@pytest.mark.parametrize("swallowed", [True, False])
@pytest.mark.parametrize("name", CALLS)
def test_ctrl_c_arrives_as_itself(name, swallowed, monkeypatch):
    result, handler, make_view = PROBLEM.solve(), signal.getsignal(signal.SIGINT), View.__init__

    def as_numba_does(*arguments):
        monkeypatch.setattr(View, "__init__", make_view)
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt as error:
            if not swallowed:
                raise SystemError("returned a result with an exception set") from error
        make_view(*arguments)

    monkeypatch.setattr(View, "__init__", as_numba_does)
    with pytest.raises(KeyboardInterrupt):
        CALLS[name](result)
    assert signal.getsignal(signal.SIGINT) is handler
    assert PROBLEM.solve().status == "optimal"
