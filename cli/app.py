"""`cofe app`: the web demo, on loopback."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a run, a model or adapter folder, or a Hub id")
    parser.add_argument("--port", type=int, metavar="N", help="default: the first free one from 7860")


def run(arguments: argparse.Namespace) -> int:
    from cofe.model_cards.app import serve_app

    serve_app(arguments.model, port=arguments.port)
    return 0
