"""Write acoustic.tsv, test.tsv and words.txt for the Unseen speakers task."""

from pathlib import Path

from common.librispeech import read_training_split
from common.scripting import build_parser, report_errors, write_corpus, write_words

from kaldiwrap.corpus import Corpus, read_corpus, spoken_words

TEST_LANGUAGES = ("en", "es", "fr")
TRAINING_LANGUAGES = (*TEST_LANGUAGES, "de", "it")
TRAINING_ROWS = 40
READ_UTTERANCES = 200
MAX_READ_SECONDS = 10


def prepare(data: Path, librispeech: Path, output_directory: Path) -> None:
    training, test = [], []
    for code in TRAINING_LANGUAGES:
        for clip in read_corpus([data / "commonvoice" / code / "validated.tsv"]).utterances:
            if clip.origin.line <= TRAINING_ROWS + 1:  # Line 1 is the header.
                training.append(clip)
            elif code in TEST_LANGUAGES:
                test.append(clip)
    training_speakers = {clip.speaker for clip in training}
    test = [clip for clip in test if clip.speaker not in training_speakers]

    short = [utterance for utterance in read_training_split(librispeech) if utterance.seconds <= MAX_READ_SECONDS]
    indices = sorted({index * len(short) // READ_UTTERANCES for index in range(READ_UTTERANCES)})
    write_corpus([*training, *(short[index] for index in indices if short)], output_directory / "acoustic.tsv")
    write_corpus(test, output_directory / "test.tsv")
    write_words(spoken_words(Corpus(test, []))[0], output_directory / "words.txt")


if __name__ == "__main__":
    parser = build_parser(
        __doc__, data="the directory with commonvoice/", librispeech="LibriSpeech's test-clean directory", out_dir=None
    )
    arguments = parser.parse_args()
    with report_errors():
        prepare(arguments.data, arguments.librispeech, arguments.out_dir)
