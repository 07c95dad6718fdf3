"""Print a model's WER by codebook size, and on transcoded speech with and without a linear feature mapping."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from common.scripting import build_parser, format_wer, report_errors

from kaldiwrap.audio.channel import Channel
from kaldiwrap.corpus import Corpus, Utterance, read_corpus, write_table
from kaldiwrap.features.front_end import FRAMES_PER_SECOND
from kaldiwrap.features.quantiser import Quantiser, compute_training_frames
from kaldiwrap.features.stream import decode_stream, encode_stream
from kaldiwrap.model.manifest import Manifest
from kaldiwrap.recipe.compensation import compensate
from kaldiwrap.recipe.simulation import CORPUS_FILE, simulate_corpus
from kaldiwrap.recognizer.transcriber import Transcriber
from kaldiwrap.recognizer.transcript import Transcript
from kaldiwrap.runtime.executor import using_jobs
from kaldiwrap.scoring.tables import format_markdown_table
from kaldiwrap.scoring.wer import count_errors

SIZES_AND_STAGES = [(size, 1) for size in (16, 64, 256, 512, 1024, 4096)] + [(256, 2), (256, 3), (256, 5)]
CODECS = "ulaw", "g723"
PAIRED_STRIDE = 8


def evaluate_wer(model: Path, references: Sequence[Utterance], inputs: Sequence[Utterance]) -> str:
    """Format the WER of decoding `inputs`. AN4 needs no text normalisation; a missing result counts as deletions."""
    with Transcriber(model) as recognizer:
        texts = {
            result.id: result.text for result in recognizer.transcribe_all(inputs) if isinstance(result, Transcript)
        }
    pairs = (((utterance.text or "").lower(), texts.get(utterance.id, "")) for utterance in references)
    return format_wer([count_errors(reference.split(), hypothesis.split()) for reference, hypothesis in pairs])


def compare_codebook_sizes(
    model: Path, train: Sequence[Utterance], test: Sequence[Utterance]
) -> Iterator[list[object]]:
    front_end = Manifest.load(model).front_end
    frames, seconds = compute_training_frames(front_end, train), sum(utterance.seconds for utterance in test)
    for size, stages in SIZES_AND_STAGES:
        quantiser = Quantiser.from_frames(front_end, frames, size, stages)
        stream, _ = encode_stream(quantiser, test)
        rates = quantiser.frame_bits * FRAMES_PER_SECOND, round(8 * len(stream) / seconds)
        yield [size, stages, *rates, evaluate_wer(model, test, decode_stream(quantiser, stream, Path("stream")))]


def compare_codecs(model: Path, paired: Sequence[Utterance], test: Sequence[Utterance]) -> Iterator[list[object]]:
    for codec in CODECS:
        with tempfile.TemporaryDirectory() as temporary_directory:
            directory, channel = Path(temporary_directory), Channel(codec=(codec,))
            write_table(paired, directory / CORPUS_FILE)
            simulate_corpus(Corpus(list(paired), []), channel, directory / "degraded")
            compensate(model, directory / CORPUS_FILE, directory / "degraded" / CORPUS_FILE, directory / "mapped")
            inputs = simulate_corpus(Corpus(list(test), []), channel, directory / "test").utterances
            yield [codec, evaluate_wer(model, test, inputs), evaluate_wer(directory / "mapped", test, inputs)]


if __name__ == "__main__":
    arguments = build_parser(__doc__, model=None, train=None, test=None).parse_args()
    with report_errors(), using_jobs(None):
        train, test = (read_corpus([path]).utterances for path in (arguments.train, arguments.test))
        header = ["Codewords", "Stages", "Indices, bit/s", "Whole stream, bit/s", "WER, % (95% interval)"]
        print(
            format_markdown_table(header, compare_codebook_sizes(arguments.model, train, test), num_label_columns=0),
            end="\n\n",
            flush=True,
        )
        rows = compare_codecs(arguments.model, train[::PAIRED_STRIDE], test)
        print(format_markdown_table(["Codec", "WER, %, as is", "With the map"], rows))
