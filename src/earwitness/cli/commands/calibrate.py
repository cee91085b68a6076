"""The command `earwitness calibrate`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from earwitness.cli.arguments import model as shared
from earwitness.cli.console import logger
from earwitness.errors import OptionError
from earwitness.evaluation.datasets import read_datasets, sample_evenly
from earwitness.files import prepare_directory, write_atomically
from earwitness.manifest import Clip
from earwitness.models.whisper.loading import load_model
from earwitness.models.whisper.projection import Projection

DESCRIPTION = "Fit a projection for --model or, without one, the VAD, on labeled audio."
DEFAULT_MIXTURE_COUNT = 6000
MIN_MIXTURE_COUNT = 50
MAX_CLIP_COUNT = 400  # of each class: each clip's encoder output, up to 8 MB, stays in memory


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's flags to `parser`."""
    shared.add_data_arguments(parser)
    shared.add_model_arguments(parser, default=None)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="for --calibration (default: projection.safetensors or listener.safetensors)",
    )
    parser.add_argument(
        "--budget",
        type=float,
        default=2.0,
        metavar="PERCENT",
        help="how much a projection may raise each error rate on speech (default: %(default)s)",
    )
    parser.add_argument(
        "--scenes",
        type=lambda text: shared.parse_int(text, MIN_MIXTURE_COUNT),
        metavar="N",
        help=f"random mixtures to fit each VAD classifier on (default: {DEFAULT_MIXTURE_COUNT})",
    )
    shared.add_projection_arguments(parser, "projection (omitted settings are searched)")


def run_command(args: Namespace) -> bool:
    """Fit a calibration, and return whether a file was written."""
    if args.model and args.scenes is not None:
        raise OptionError("--scenes applies only to the VAD; omit either it or --model")
    if not args.model and (shared.get_projection_settings(args) or args.exact):
        raise OptionError("--exact and the projection flags require --model")
    if not 0 <= args.budget <= 100:
        raise OptionError(f"--budget must be from 0 to 100, got {args.budget}")
    output_path = args.output or Path(f"{'projection' if args.model else 'listener'}.safetensors")
    if output_path.is_dir() or output_path.suffix == ".svg":
        raise OptionError(f"--output must be a .safetensors file, got {output_path}")
    groups = [each.clips for each in read_datasets(args.data, held_out=False, limit=args.limit)]
    prepare_directory(output_path.parent)
    if args.model:
        return _calibrate_projection(args, [c for group in groups for c in group], output_path)
    with shared.require_extra("lab"):
        from earwitness.training.vad import fit_vad_weights
    weights = fit_vad_weights(groups, args.scenes or DEFAULT_MIXTURE_COUNT, args.threads)
    write_atomically(output_path, weights.to_bytes())
    logger.info(f"wrote {output_path}; use it with --calibration")
    return True


def _calibrate_projection(args: Namespace, all_clips: list[Clip], output_path: Path) -> bool:
    with shared.require_extra("lab"):
        from earwitness.training import projection, reports
    non_speech, speech = (
        sample_evenly([clip for clip in all_clips if clip.is_speech == is_speech], MAX_CLIP_COUNT)
        for is_speech in (False, True)
    )
    if len(clips := non_speech + speech) < len(all_clips):
        logger.warning(
            f"using {len(clips)} of {len(all_clips)} clips: at most {MAX_CLIP_COUNT} of each class"
        )
    model = load_model(args.model, args.threads, args.exact, args.device)
    for note in model.runtime.notes:
        logger.warning(note)
    fixed = shared.get_projection_settings(args)
    search = projection.fit_projection(model, clips, fixed, args.budget)
    plot_path = output_path.with_suffix(".svg")
    write_atomically(plot_path, reports.plot_grid_search(search).encode())
    print(reports.format_grid_search(search, has_speech=bool(speech)))
    if not (search.best and search.best.setting):
        logger.error(
            f"no setting helps {args.model} within the given flags and --budget (see {plot_path}), "
            "so no file was written; the default guard, auto, needs none"
        )
        return False
    write_atomically(output_path, Projection(search.bases, search.best.setting).to_bytes(model))
    logger.info(f"chose {search.best.setting}; the sweep is in {plot_path}")
    logger.info(f"wrote {output_path}; use it with --guard gated --calibration")
    return True
