"""Put mutated certificates to exactfl's checker and to the reference checker, and count the outcomes.

    python benchmarks/stress_certificates.py [--count 100000] [--seed 0]

It fails if exactfl crashes, if the two disagree beyond what the format allows, or if they accept a false claim.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import mutation


def main(count: int = 100_000, seed: int = 0) -> int:
    """Print the counts, and return the number of failures."""
    began = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        outcomes, failures = mutation.run(count, seed, Path(folder))
    seconds = time.process_time() - began
    print(f"{count:,} mutants of {len(mutation.originals())} certificates, seed {seed}, {seconds:.0f} s of CPU")
    for outcome in sorted({*outcomes, *mutation.FAILURES}, key=lambda outcome: (-outcomes[outcome], outcome)):
        print(f"{outcomes[outcome]:>9,}  {outcome}")
    for failure in failures:
        print(failure)
    return len(failures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    sys.exit(1 if main(**vars(parser.parse_args())) else 0)
