"""The stages of a training run. Each stores its result, so that the same command resumes."""

import json
import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from datetime import timedelta
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
import transformers
from accelerate import Accelerator, InitProcessGroupKwargs
from tqdm import tqdm

from earwitness.evaluation.datasets import Dataset
from earwitness.evaluation.decoder_probe import DecoderProbe
from earwitness.evaluation.runner import compute_digest
from earwitness.files import write_atomically
from earwitness.manifest import Clip
from earwitness.models.names import resolve_model_name
from earwitness.models.whisper.loading import load_model_with_runtime
from earwitness.runtime.device import Runtime
from earwitness.training.augmentation.mixtures import require_both_classes
from earwitness.training.no_speech_gate import comparison
from earwitness.training.no_speech_gate.backbone import FrozenBackbone
from earwitness.training.no_speech_gate.data_split import (
    ValidationReport,
    split_datasets,
    validate_clips,
)
from earwitness.training.no_speech_gate.examples import SequenceBuilder, encode_example
from earwitness.training.no_speech_gate.export import format_model_card, save_model
from earwitness.training.no_speech_gate.gate import LOSS_NAMES, train_gate
from earwitness.training.no_speech_gate.run_directory import RunDirectory
from earwitness.training.no_speech_gate.sampler import ClipSampler
from earwitness.training.reports import plot_losses
from earwitness.vad.classifiers import DEFAULT_WEIGHTS_PATH, VadWeights
from earwitness.vad.whisper_scorer import VAD_MODEL, WhisperSpeechScorer

logger = logging.getLogger(__name__)

SHARD_SIZE = 100  # examples
BARRIER_TIMEOUT = timedelta(days=1)  # the other processes wait while the main one validates


@dataclass(frozen=True)
class TrainingConfig:
    """The settings of a run. The fields have the names of the command's flags."""

    examples: int
    steps: int
    seed: int


class GateTrainer:
    """Runs all stages, in one process or in several under `accelerate launch`."""

    def __init__(
        self,
        model_name: str,
        config: TrainingConfig,
        output_directory: Path,
        runtime: Runtime,
    ) -> None:
        handlers = [InitProcessGroupKwargs(timeout=BARRIER_TIMEOUT)]
        self._accelerator = Accelerator(cpu=not runtime.torch_device, kwargs_handlers=handlers)
        if runtime.threads:
            torch.set_num_threads(runtime.threads)
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        self._location = resolve_model_name(model_name)
        self._base_model = load_model_with_runtime(runtime, model_name)
        self._config = config
        self._directory = RunDirectory(output_directory)
        self._shard_indices = range(-(-config.examples // SHARD_SIZE))

    def train_model(
        self, datasets: Sequence[Dataset]
    ) -> tuple[list[comparison.MetricComparison], ValidationReport] | None:
        """Validate, encode, train and evaluate. Returns None except in the main process."""
        directory, accelerator, config = self._directory, self._accelerator, asdict(self._config)
        data = [[(clip, clip.audio.stat().st_size) for clip in each.clips] for each in datasets]
        settings = {"model": self._base_model.fingerprint, "data": compute_digest(data)}
        is_main = accelerator.is_main_process
        with directory.lock_run(settings | config) if is_main else nullcontext():
            if is_main:
                self._validate_datasets(datasets)
            accelerator.wait_for_everyone()
            report = self._read_validation_report()
            groups, held_out = split_datasets(datasets, report, self._config.seed)
            self._write_shards(groups, report)
            accelerator.wait_for_everyone()
            accelerator.end_training()
            if not is_main:
                return None
            if not directory.has_model:
                self._write_model()
            comparisons = self._compare_models(held_out)
            card = format_model_card(self._location, config, datasets, report, comparisons)
            write_atomically(directory.path / "README.md", card.encode(errors="replace"))
            return comparisons, report

    def _read_validation_report(self) -> ValidationReport:
        return ValidationReport(**json.loads(self._directory.validation_path.read_bytes()))

    def _validate_datasets(self, datasets: Sequence[Dataset]) -> None:
        if self._directory.validation_path.exists():
            logger.info("resuming the run in %s", self._directory.path)
            report = self._read_validation_report()
        else:
            backend = self._base_model.load_auxiliary_model(VAD_MODEL).backend
            scorer = WhisperSpeechScorer(backend, VadWeights.load(DEFAULT_WEIGHTS_PATH))
            report = validate_clips([c for dataset in datasets for c in dataset.clips], scorer)
        for message in report.format_messages():
            logger.warning(message)
        require_both_classes([report.filter_clips(dataset.clips) for dataset in datasets])
        write_atomically(self._directory.validation_path, json.dumps(asdict(report)).encode())

    def _write_shards(self, groups: Sequence[Sequence[Clip]], report: ValidationReport) -> None:
        """Write this process's missing shards. Each has its own seed, so any order is equal."""
        accelerator, config, directory = self._accelerator, self._config, self._directory
        assigned = self._shard_indices[accelerator.process_index :: accelerator.num_processes]
        missing = [index for index in assigned if not directory.get_shard_path(index).exists()]
        if not missing:
            return
        rng, backbone = np.random.default_rng(), FrozenBackbone(self._location, accelerator.device)
        sampler = ClipSampler(groups, report.peak_logits, rng)
        probe = DecoderProbe(self._base_model)
        for index in tqdm(
            missing,
            "Encoding",
            total=len(assigned),
            initial=len(assigned) - len(missing),
            leave=False,
            disable=not accelerator.is_main_process,
        ):
            rng.bit_generator.state = np.random.PCG64([config.seed, index]).state
            clip_count = min(SHARD_SIZE, config.examples - index * SHARD_SIZE)
            clips = [sampler.sample_clip() for _ in range(clip_count)]
            examples = [encode_example(clip, probe, backbone, rng) for clip in clips]
            prompt_rng = np.random.default_rng([config.seed, index, 1])
            builder = SequenceBuilder(examples, self._base_model.backend.config, prompt_rng)
            shard = builder.compute_shard(backbone)
            write_atomically(directory.get_shard_path(index), safetensors.torch.save(shard))

    def _write_model(self) -> None:
        directory = self._directory
        shards = [
            safetensors.torch.load_file(directory.get_shard_path(index))
            for index in self._shard_indices
        ]
        tensors = {key: torch.cat([shard[key] for shard in shards]) for key in shards[0]}
        torch.manual_seed(self._config.seed)
        gate, history = train_gate(**tensors, step_count=self._config.steps)
        write_atomically(directory.path / "loss.svg", plot_losses(LOSS_NAMES, history).encode())
        save_model(self._location, gate, directory.staging_path)
        directory.publish_model()

    def _compare_models(self, held_out: Sequence[Clip]) -> list[comparison.MetricComparison]:
        cases = comparison.create_cases(held_out, self._config.seed)
        trained = load_model_with_runtime(self._base_model.runtime, self._directory.path)
        before, after = (
            comparison.transcribe_cases(model, cases) for model in (self._base_model, trained)
        )
        return comparison.compare_transcripts(cases, before, after)
