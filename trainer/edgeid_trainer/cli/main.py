"""The entry point and the argument parser of `edgeid-train`."""

import sys
from argparse import ArgumentTypeError
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from edgeid import __version__
from edgeid.cli.runner import Parser, add_command, parse_bundle_path, run_command

_REQUIRED_MODULES = ("joblib", "matplotlib", "scipy", "sklearn")
_CORPUS_HELP = "a directory of <speaker>/..., or a CSV manifest with path and speaker columns"


def main() -> None:
    if missing_modules := [name for name in _REQUIRED_MODULES if not find_spec(name)]:
        sys.exit(
            f"edgeid-train: required modules are not installed: {', '.join(missing_modules)}; "
            "run `pip install '.[train]'` in edgeid's source directory"
        )
    run_command(build_parser())


def build_parser() -> Parser:
    parser = Parser(prog="edgeid-train", description="Trains, adapts and evaluates edgeid models.")
    parser.add_argument("--version", action="version", version=f"edgeid {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_subcommand(name: str, function_name: str, summary: str) -> Parser:
        """Add a subcommand whose handler is `function_name` in the module called `name`."""
        return add_command(subparsers, name, f"edgeid_trainer.cli.{name}:{function_name}", summary)

    train = add_subcommand("train", "run_training", "train a model from many speakers")
    train.add_argument("corpus", type=Path, nargs="+", metavar="CORPUS", help=_CORPUS_HELP)
    train.add_argument("--out", type=Path, required=True, metavar="BUNDLE")
    _add_enrollment_arguments(train)
    _add_training_arguments(train)
    train.add_argument(
        "--teacher", type=Path, metavar="ONNX", help="distil the network from this speaker model"
    )
    train.add_argument(
        "--init",
        type=parse_bundle_path,
        metavar="BUNDLE",
        help="start from the network of this file, or of built-in",
    )
    train.add_argument(
        "--cache", type=Path, metavar="DIR", help="keep the stages here, for the next run too"
    )
    _add_executor_arguments(train)

    study = add_subcommand("study", "run_study", "rerun the papers' experiments")
    study.add_argument("manifest", type=Path, metavar="MANIFEST", help="CSV: path, speaker, sex")
    study.add_argument("--out", type=Path, required=True, metavar="DIR")
    study.add_argument("--recipe", type=Path, metavar="YAML", help="evaluate only this recipe")
    _add_executor_arguments(study)

    calibrate = add_subcommand("calibrate", "run_calibration", "calibrate a neural model")
    calibrate.add_argument("network", type=Path, metavar="ONNX")
    calibrate.add_argument("corpus", type=Path, nargs="+", metavar="CORPUS", help=_CORPUS_HELP)
    calibrate.add_argument("--out", type=Path, required=True, metavar="FILE")
    _add_training_arguments(calibrate)

    adapt = add_subcommand("adapt", "run_adaptation", "fit a bundle to one site's recordings")
    _add_bundle_and_corpus_arguments(adapt)
    adapt.add_argument("--out", type=Path, required=True, metavar="BUNDLE")
    _add_enrollment_arguments(adapt)

    evaluate = add_subcommand("evaluate", "run_evaluation", "score a bundle on recordings")
    _add_bundle_and_corpus_arguments(evaluate)
    evaluate.add_argument("--seconds", type=float, default=4, help="of each test clip (default: 4)")
    evaluate.add_argument(
        "--report",
        type=Path,
        default=Path("report.html"),
        metavar="HTML",
        help="default: report.html",
    )
    evaluate.add_argument(
        "--json", action="store_true", help="print the metrics as one JSON object"
    )
    return parser


def _add_bundle_and_corpus_arguments(parser: Parser) -> None:
    parser.add_argument(
        "bundle", type=parse_bundle_path, metavar="BUNDLE", help="a file, or built-in"
    )
    parser.add_argument("corpus", type=Path, metavar="CORPUS", help=_CORPUS_HELP)


def _add_executor_arguments(parser: Parser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--jobs", type=_parse_positive_integer, metavar="N", help="local cores (default: all)"
    )
    group.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster")


def _parse_positive_integer(argument: str) -> int:
    if not argument.isdecimal() or int(argument) < 1:
        raise ArgumentTypeError(f"expected an integer >= 1, got {argument!r}")
    return int(argument)


def _add_enrollment_arguments(parser: Parser) -> None:
    parser.add_argument(
        "--voices", type=Path, metavar="DIR", help="enroll each DIR/<name>/ in the bundle"
    )
    parser.add_argument("--force", action="store_true", help="even if a directory mixes speakers")


def _add_training_arguments(parser: Parser) -> None:
    parser.add_argument(
        "--recipe", type=Path, metavar="YAML", help="settings that differ from the defaults"
    )
    parser.add_argument(
        "--unlabelled",
        type=Path,
        metavar="DIR",
        help="more recordings, each of one unknown speaker",
    )
    add_repeatable_path = partial(parser.add_argument, type=Path, action="append", default=[])
    add_repeatable_path(
        "--calibrate-on",
        metavar="CORPUS",
        help="other speakers, each recorded on several days (default: hold some out)",
    )
    add_repeatable_path("--rooms", metavar="DIR", help="measured room impulse responses")
    add_repeatable_path("--noises", metavar="DIR", help="recordings without speech")
