"""`python -m exactfl` is the `exactfl` command."""

import sys

from exactfl.cli import main

if __name__ == "__main__":
    sys.exit(main())
