"""`python push_to_hub.py RUN org/name`: the same as `cofe push`."""

import sys

from cofe.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["push", *sys.argv[1:]]))
