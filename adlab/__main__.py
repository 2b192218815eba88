"""`python -m adlab`."""

import sys

from adlab.tutorial import main

if __name__ == "__main__":
    sys.exit(main())
