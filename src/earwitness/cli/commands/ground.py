"""The command `earwitness ground`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from earwitness.cli.arguments import model as shared
from earwitness.cli.console import logger
from earwitness.evaluation.datasets import read_datasets
from earwitness.models.whisper.loading import load_model_config
from earwitness.runtime.device import DEVICES, choose_runtime

DESCRIPTION = "Fine-tune --model to generate no text on non-speech."
DEFAULT_EXAMPLE_COUNT = 2400
MIN_EXAMPLE_COUNT = 40
TINY_MODEL_WIDTH = 384
TINY_EXAMPLE_COUNT = 6000  # tiny's gate is less accurate with fewer, and they are cheap to encode


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's flags to `parser`."""
    parser.add_argument("--model", required=True, help="a size, a Hugging Face id, or a directory")
    parser.add_argument(
        "-o", "--output-dir", type=Path, required=True, metavar="DIR", help="a new directory"
    )
    parser.add_argument(
        "--threads",
        type=shared.parse_int,
        metavar="N",
        help="CPU threads (default: one per core)",
    )
    parser.add_argument(
        "--device", choices=DEVICES, default="auto", help="default: cuda if it is available"
    )
    shared.add_data_arguments(parser)
    parser.set_defaults(limit=2000)  # the clips of each dataset stay in memory
    group = parser.add_argument_group("training")
    group.add_argument(
        "--examples",
        type=lambda text: shared.parse_int(text, MIN_EXAMPLE_COUNT),
        metavar="N",
        help="mixtures to generate and encode "
        f"(default: {DEFAULT_EXAMPLE_COUNT}, and {TINY_EXAMPLE_COUNT} for tiny)",
    )
    group.add_argument(
        "--steps",
        type=shared.parse_int,
        default=1500,
        metavar="N",
        help="default: %(default)s",
    )
    group.add_argument(
        "--seed",
        type=lambda text: shared.parse_int(text, 0, 2**32 - 1),
        default=0,
        metavar="N",
        help="default: %(default)s",
    )


def run_command(args: Namespace) -> bool:
    """Train and write the model, and return whether every clip was readable."""
    runtime = choose_runtime(args.device, args.threads, exact=False)
    for note in runtime.notes:
        logger.warning(note)
    paths = [path.absolute() for path in args.data]  # so that a run resumes from any directory
    datasets = read_datasets(paths, held_out=False, limit=args.limit)
    with shared.require_extra("train"):
        from earwitness.training.augmentation.mixtures import require_both_classes
        from earwitness.training.no_speech_gate import comparison, trainer
    require_both_classes([dataset.clips for dataset in datasets])
    is_tiny = load_model_config(args.model).width <= TINY_MODEL_WIDTH
    example_count = args.examples or (TINY_EXAMPLE_COUNT if is_tiny else DEFAULT_EXAMPLE_COUNT)
    config = trainer.TrainingConfig(example_count, args.steps, args.seed)
    gate_trainer = trainer.GateTrainer(args.model, config, args.output_dir, runtime)
    if (result := gate_trainer.train_model(datasets)) is None:
        return True
    comparisons, validation_report = result
    print(comparison.format_comparisons(comparisons, "simple"), end="\n\n")
    print(comparison.format_conclusion(comparisons))
    logger.info(f"wrote {args.output_dir}, with its model card and loss.svg; use it with --model")
    return not validation_report.errors
