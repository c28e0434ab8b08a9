"""`cofe prepare`."""

import argparse
import json

from cofe.cli import function_arguments

_COLUMNS = {
    "image": "image paths",
    "report": "reports, whole or the findings alone",
    "impression": "impressions",
    "id": "study ids",
    "patient": "patient ids",
    "split": "train, validation or test",
    "view": "views, such as PA or lateral",
    "lateral": "the paths of lateral views",
    "indication": "indications: why each study was asked for",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="a corpus's folder, a table of image paths with reports, labels or boxes, iu-xray (downloaded once) "
        "or hf://datasets/ORG/NAME",
    )
    parser.add_argument("--out", required=True, metavar="DATA", help="the folder to write; images are not copied")
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    parser.add_argument(
        "--section",
        choices=("findings", "impression", "both"),
        default="findings",
        help="the part of each report that a model learns to write (default: findings)",
    )
    parser.add_argument(
        "--labeler",
        default="rules",
        help="as for `cofe label`; a table of labels, such as MIMIC-CXR's, is joined by id (default: rules)",
    )
    parser.add_argument(
        "--names",
        metavar="FILE",
        help="maps the names in labels and boxes onto findings (default: names.yaml or names.csv beside the table)",
    )
    parser.add_argument("--split-file", metavar="FILE", help="an annotation.json whose split to use")
    parser.add_argument("--seed", type=int, default=0, help="seeds any split that is not given (default: 0)")
    parser.add_argument("--images", metavar="PATH", help="where the images are, if not in the usual place")
    parser.add_argument("--reports", metavar="PATH", help="where MIMIC-CXR's or Open-i's reports are, likewise")
    parser.add_argument(
        "--decode-images", action="store_true", help="decode every image, to find damage and warn of odd images"
    )
    columns = parser.add_argument_group("columns of your own table, where their names are not the usual ones")
    for role, content in _COLUMNS.items():
        columns.add_argument(f"--{role}-column", metavar="NAME", help=content)


def run(arguments: argparse.Namespace) -> int:
    from cofe.processing.corpora.prepared import prepare

    options = function_arguments(arguments)
    columns = {role: options.pop(f"{role}_column") for role in _COLUMNS if f"{role}_column" in options}
    summary = prepare(**options, columns=columns)
    if arguments.json:
        print(json.dumps(summary))
        return 0
    for title, counts in (("Kept", summary["splits"]), ("Left out", summary["left_out"])):
        print(f"{title}: {sum(counts.values()):,}")
        for name, count in counts.items():
            print(f"{count:>9,}  {name}")
    return 0
