"""`cofe mine`: write counterfactual splits."""

import argparse
import json

from cofe.cli import function_arguments, is_main_process
from cofe.processing.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("model", nargs="?", metavar="MODEL", help="a run, a model or adapter folder, or a Hub id")
    source.add_argument("--rebuild", metavar="DIR", help="add images and reports to splits that hold ids alone")
    parser.add_argument("--data", required=True, help="a corpus or prepared data")
    parser.add_argument("--out", metavar="DIR", required=True, help="a new folder")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--splits", nargs="+", choices=("train", "validation", "test"), help="default: all")
    parser.add_argument("--ids-only", action="store_true", default=None, help="leave out images and reports")
    parser.add_argument("--search", choices=("ranked", "raster", "single"), help="default: ranked")
    parser.add_argument("--negatives", choices=("bleu", "random", "image"), help="default: bleu")
    parser.add_argument("--bank-size", type=int, metavar="N", help="default: 1380")
    parser.add_argument("--max-patch-share", type=float, metavar="SHARE", help="default: 0.25")
    parser.add_argument("--flip-margin", type=float, metavar="LOGITS", help="below the threshold; default: 0.5")
    parser.add_argument("--max-searches", type=int, metavar="N", help="for each split, findings first; default: all")
    parser.add_argument("--seed", type=int, help="default: 0")


def run(arguments: argparse.Namespace) -> int:
    options = function_arguments(arguments)
    if arguments.rebuild and (unused := [name for name in options if name not in ("rebuild", "data", "out")]):
        raise InputError(f"--rebuild mines nothing; leave out --{unused[0].replace('_', '-')}")

    from cofe.api.mine import mine, rebuild_counterfactuals

    if arguments.rebuild:
        figures = rebuild_counterfactuals(arguments.rebuild, arguments.data, arguments.out)
    else:
        figures = mine(**options)
    if is_main_process():
        print(json.dumps(figures) if arguments.json else f"Wrote {arguments.out}")
    return 0
