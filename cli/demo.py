"""`cofe demo`: `cofe train` with the demo recipe."""

import argparse

from cofe.cli.train import add_dry_run_argument, add_run_arguments, run

__all__ = ["add_arguments", "run"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="RUN", default="runs/demo", help="default: runs/demo")
    parser.set_defaults(recipe="demo")
    add_dry_run_argument(parser)
    add_run_arguments(parser)
