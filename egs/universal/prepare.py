"""Write read.tsv, the Read speech training set, and a test set of unseen speakers with its word list."""

from pathlib import Path

from common.librispeech import read_training_split
from common.scripting import build_parser, report_errors, write_corpus, write_words

from kaldiwrap.corpus import read_corpus, spoken_words


def prepare(data: Path, librispeech: Path, output_directory: Path, stride: int) -> None:
    write_corpus(read_training_split(librispeech)[::stride], output_directory / "read.tsv")
    digits, _ = spoken_words(read_corpus([data / "digits/digits.tsv"]))
    write_corpus([digit.utterance for digit in digits], output_directory / "digits.tsv")
    write_words(digits, output_directory / "digits.txt")


if __name__ == "__main__":
    parser = build_parser(
        __doc__, data="the directory with digits/", librispeech="LibriSpeech's test-clean directory", out_dir=None
    )
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take one read utterance in N")
    arguments = parser.parse_args()
    with report_errors():
        prepare(arguments.data, arguments.librispeech, arguments.out_dir, max(1, arguments.every))
