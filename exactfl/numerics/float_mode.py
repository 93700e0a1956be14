"""The processor's floating-point mode, on which every error bound rests. Each thread has its own."""

from __future__ import annotations

import sys

from exactfl.errors import ExactFLError


def check_float_mode() -> None:
    """Refuse to go on unless this thread rounds to nearest and keeps subnormal numbers."""
    ulp, least_normal = sys.float_info.epsilon, sys.float_info.min  # Python would fold literals when it compiles.
    if 1 + ulp / 4 != 1 or 1 + 3 * ulp / 4 != 1 + ulp:
        raise ExactFLError(
            "Nothing can be proved, because this thread's rounding mode is not to nearest. "
            "Restore it with fesetround, or use a process without the library that changed it."
        )
    if least_normal / 4 * 4 != least_normal:  # Flush-to-zero loses the quotient, and denormals-are-zero the product.
        raise ExactFLError(
            "Nothing can be proved, because this thread flushes subnormal numbers to zero. Loading a library built "
            "with -Ofast or -ffast-math does that, as does torch.set_flush_denormal. Use a process without it."
        )
