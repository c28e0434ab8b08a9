"""`cofe explain`: the region of an image that each finding depends on."""

import argparse
import json

from cofe.cli import function_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a run, a model or adapter folder, or a Hub id")
    parser.add_argument("image", metavar="IMAGE", help="one radiograph")
    parser.add_argument("--finding", metavar="NAME", help="default: each that the model diagnoses")
    parser.add_argument("--bank", metavar="DATA", help="paste in a real image from this corpus")
    parser.add_argument("--out", metavar="PAGE.html", help="write a page with the pictures")
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def run(arguments: argparse.Namespace) -> int:
    from cofe.api.explain import explain
    from cofe.model_cards.explanation_page import in_words, overview

    result = explain(**function_arguments(arguments))
    if arguments.json:
        print(json.dumps(result))
        return 0
    lines = [
        *(f"Warning: {warning}" for warning in result["warnings"]),
        f"Report: {result['report']}",
        *(f"Needs review: {reason}" for reason in result["review_reasons"]),
        overview(result),
    ]
    for region in result["regions"]:
        lines += ["", f"{region['finding']}, in the box {region['box']}", *in_words(region)]
        lines += [f"Report after the edit: {region['edited_report']}"]
    print("\n".join(lines))
    return 0
