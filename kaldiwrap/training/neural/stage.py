"""The stage that trains a head on a GMM's alignments."""

import math
import shutil
from collections.abc import Iterator, Mapping, Sequence, Set
from pathlib import Path

from kaldiwrap.acoustic.head import HEAD_FILE, EncoderHead
from kaldiwrap.acoustic.transition_model import TransitionModel
from kaldiwrap.features.encoder.store import load_index
from kaldiwrap.features.encoder.whisper import WhisperEncoder
from kaldiwrap.features.speaker_groups import compute_shuffle_key
from kaldiwrap.formats.archive import ScpIndex
from kaldiwrap.nnet.optimiser import compute_learning_rate_scale
from kaldiwrap.runtime.progress import show_progress
from kaldiwrap.runtime.stage_cache import define_stage
from kaldiwrap.training.neural.augmentation import PDF_INDEX_FILE
from kaldiwrap.training.neural.examples import LabelledUtterance, TrainingExamples
from kaldiwrap.training.neural.settings import NetworkSettings

_LEARNING_RATE = 0.008
_WARM_UP_FRACTION = 0.03
_CONTINUATION_FRACTION = 0.15  # Of the first training's examples, and of its learning rate.


@define_stage(version=1)
def train_head(
    directory: Path,
    settings: NetworkSettings,
    gmm_directory: Path,
    encoder_outputs: Path,
    feature_dim: int,
    augmented: Path | None,
    keys: Sequence[str],
    weights: Mapping[str, float],
    previous: Path | None = None,
) -> None:
    """Copy the model in `gmm_directory`, and write beside it a head trained on its alignments of `keys`.

    The head in `previous` is fine-tuned on `keys`, which then include the held-out speech.
    """
    from kaldiwrap.training.neural import trainer  # Imported lazily: SciPy is slow to import.

    for path in [*gmm_directory.glob("final.*"), gmm_directory / "tree", gmm_directory / "phones.txt"]:
        shutil.copyfile(path, directory / path.name)
    model, pdf_path = TransitionModel.load(gmm_directory / "final.mdl"), directory / "pdfs"
    utterances = _read_utterances(model, encoder_outputs, augmented, set(keys), weights)
    examples = TrainingExamples(utterances, feature_dim, model.num_pdfs, pdf_path)
    hours = examples.num_steps * WhisperEncoder.frame_shift / 3600
    if previous:
        head = EncoderHead.load(previous / HEAD_FILE, feature_dim, model.num_pdfs)
    else:
        head = trainer.initialise_head(examples, settings.get_width(hours), settings.depth)
    fraction = _CONTINUATION_FRACTION if previous else 1
    num_batches = math.ceil(fraction * settings.get_example_count(hours) / trainer.BATCH_STEPS)
    head_trainer = trainer.HeadTrainer(head, examples, settings.disturbance, seed=int(bool(previous)))
    with show_progress(f"Training {directory.name}", num_batches) as advance:
        for index in range(num_batches):
            scale = compute_learning_rate_scale(index, num_batches, _WARM_UP_FRACTION)
            head_trainer.train_batch(fraction * _LEARNING_RATE * scale)
            advance(1)
    trainer.estimate_embedding_statistics(head, examples).save(directory / HEAD_FILE)
    pdf_path.unlink()


def _read_utterances(
    model: TransitionModel, encoder_outputs: Path, augmented: Path | None, keys: Set[str], weights: Mapping[str, float]
) -> Iterator[LabelledUtterance]:
    """Yield in a fixed, shuffled order: first the originals, then their augmented copies."""
    matrices, alignments = load_index(encoder_outputs), ScpIndex.load(model.path.with_name("ali.scp"))
    for key, transitions in alignments.read_entries(sorted(alignments.keys() & keys, key=compute_shuffle_key)):
        yield LabelledUtterance(matrices[key], model.pdf_of[transitions], weights.get(key, 1.0))
    if augmented:
        matrices, labels = load_index(augmented), ScpIndex.load(augmented / PDF_INDEX_FILE)
        for key, pdfs in labels.read_entries(sorted(labels, key=compute_shuffle_key)):
            yield LabelledUtterance(matrices[key], pdfs, weights.get(key.partition("/")[0], 1.0))
