"""The command `earwitness evaluate`."""

from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path

from earwitness.cli.arguments import model as shared
from earwitness.cli.console import logger
from earwitness.errors import FileError, OptionError
from earwitness.evaluation.datasets import Dataset, read_datasets
from earwitness.evaluation.method_names import METHODS, PROJECTING_METHODS
from earwitness.files import prepare_directory, write_atomically
from earwitness.models.names import DEFAULT_MODEL, get_display_name
from earwitness.models.whisper.loading import WhisperModel, load_model
from earwitness.models.whisper.projection import find_packaged_projection
from earwitness.runtime.calibration_file import read_calibration_kind

DESCRIPTION = "Measure hallucinations and lost speech on labeled audio, for each method."


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's flags to `parser`."""
    shared.add_data_arguments(parser)
    shared.add_model_arguments(parser, DEFAULT_MODEL)
    group = parser.add_argument_group("methods")
    group.add_argument(
        "--method",
        nargs="+",
        action="extend",
        metavar="NAME",
        help=f"{', '.join(METHODS)} (default: all that apply)",
    )
    group.add_argument(
        "--bag-data",
        nargs="+",
        type=Path,
        default=[],
        metavar="PATH",
        help="other non-speech, from which the method bag builds its blocklist",
    )
    group.add_argument(
        "--calibration",
        action="append",
        type=Path,
        default=[],
        metavar="FILE",
        help="your own projection or VAD weights; repeatable",
    )
    parser.add_argument(
        "-o",
        "--output-dir",
        type=Path,
        default=Path("evaluation"),
        metavar="DIR",
        help="for report.html, report.json and the state to resume from (default: %(default)s)",
    )
    shared.add_projection_arguments(parser, "projection (default: as calibrated)")


def run_command(args: Namespace) -> bool:
    """Write the reports, and return whether every clip was readable."""
    methods = _parse_methods(args)
    with shared.require_extra("lab"):
        from earwitness.evaluation import phrase_blocklist, report, runner, summary
        from earwitness.evaluation.methods import MethodRunner
    datasets = read_datasets(args.data, held_out=True, limit=args.limit)
    if excluded_count := sum(dataset.excluded_count for dataset in datasets):
        logger.warning(f"excluded {excluded_count} non-speech clips that may contain voices")
    bag_datasets = read_datasets(args.bag_data, held_out=False, limit=args.limit)
    bag_clips = [clip for dataset in bag_datasets for clip in dataset.clips if not clip.is_speech]
    if args.bag_data and not bag_clips:
        raise OptionError("--bag-data contains no non-speech; pass clips that cause hallucinations")
    paths = {read_calibration_kind(path): path for path in args.calibration}
    prepare_directory(state_directory := args.output_dir / ".earwitness", is_private=True)

    model = load_model(args.model, args.threads, args.exact, args.device)
    for note in model.runtime.notes:
        logger.warning(note)
    methods = methods or _find_applicable_methods(model, "projection" in paths, bool(bag_clips))
    with shared.require_extra("vad"):
        method_runner = MethodRunner(model, methods, paths, shared.get_projection_settings(args))
    with runner.open_database(state_directory / "evaluation.sqlite") as database:
        evaluator = runner.Evaluator(method_runner, database)
        bag_datasets = [Dataset("Building the blocklist", bag_clips)] if "bag" in methods else []
        blocklist = phrase_blocklist.build_blocklist(
            result.texts["plain"] for result in evaluator.evaluate_datasets(bag_datasets, ["plain"])
        )
        results = list(evaluator.evaluate_datasets(datasets, methods, blocklist))
    for error in evaluator.errors:
        logger.error(error)
    if not results:
        raise FileError("no clip could be evaluated; pass other --data")

    with_projection = any(method in PROJECTING_METHODS for method in methods)
    settings = {  # a report may be shared, so they have no local path of a model or calibration
        "model": get_display_name(args.model),
        "exact": args.exact,
        "projection": str(method_runner.projection.config) if with_projection else None,
        "calibration": [path.name for path in args.calibration],
        "bag": sorted(blocklist),
        "unreadable": list(map(str, evaluator.errors)),
    }
    content = summary.summarize_results(results, settings)
    print(report.format_text_report(content))
    for suffix, text in (("json", content.to_json()), ("html", report.format_html_report(content))):
        write_atomically(args.output_dir / f"report.{suffix}", text.encode(errors="replace"))
    logger.info(
        f"{len(results)} clips; all tables and plots are in {args.output_dir / 'report.html'}"
    )
    return not evaluator.errors


def _parse_methods(args: Namespace) -> list[str]:
    """Return the requested methods in the order of `METHODS`."""
    requested = [name for value in args.method or [] for name in value.split(",") if name]
    if unknown := [name for name in requested if name not in METHODS]:
        raise OptionError(f"unknown method {unknown[0]!r}; use any of {', '.join(METHODS)}")
    if "bag" in requested and not args.bag_data:
        raise OptionError("--method bag requires non-speech clips in --bag-data")
    return [name for name in METHODS if name in requested]


def _find_applicable_methods(
    model: WhisperModel, has_projection_file: bool, has_bag_data: bool
) -> list[str]:
    """Return the methods whose requirements are met, and log why the others are skipped."""
    has_projection = has_projection_file or find_packaged_projection(model)
    skipped: list[str] = []
    for names, is_applicable, reason in (
        (PROJECTING_METHODS, has_projection, f"{model.name} has no projection"),
        (["bag"], has_bag_data, "no --bag-data was given"),
        (["vad"], find_spec("silero_vad"), "the `vad` extra is not installed"),
    ):
        if not is_applicable:
            logger.warning(f"skipping {', '.join(names)}: {reason}")
            skipped += names
    return [name for name in METHODS if name not in skipped]
