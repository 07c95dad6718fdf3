"""Write 30 adaptation digits and a test set of the rest for each speaker, clean and in noise."""

from collections import defaultdict
from pathlib import Path

from common.scripting import build_parser, report_errors, write_lines

from kaldiwrap.audio.channel import Channel
from kaldiwrap.corpus import Utterance, read_corpus, write_table
from kaldiwrap.recipe.simulation import simulate_test_set
from kaldiwrap.runtime.stage_cache import open_workspace

ADAPTATION_TAKES = 3


def split_corpus(corpus: Path, output_directory: Path) -> None:
    """Write the adaptation and test sets. Adaptation uses the first takes, ordered by take and then by digit."""
    takes: dict[str, dict[str, list[Utterance]]] = defaultdict(lambda: defaultdict(list))
    for utterance in sorted(read_corpus([corpus]).utterances, key=lambda utterance: (len(utterance.id), utterance.id)):
        takes[utterance.speaker][utterance.text].append(utterance)
    for speaker, by_digit in takes.items():
        adaptation_set = [digit_takes[take] for take in range(ADAPTATION_TAKES) for digit_takes in by_digit.values()]
        write_table(adaptation_set, output_directory / speaker / "adapt.tsv")
        write_table(
            [utterance for digit_takes in by_digit.values() for utterance in digit_takes[ADAPTATION_TAKES:]],
            output_directory / speaker / "test.tsv",
        )
    write_lines((f"{digit}\ten" for digit in by_digit), output_directory / "digits.txt")


def prepare(digits: Path, noise: Path, output_directory: Path) -> None:
    split_corpus(digits, output_directory / "clean")
    with open_workspace(output_directory / "noise.work") as workspace:
        noisy = simulate_test_set(workspace, "noisy", [digits], Channel(noise=(noise,), snr=(5, 20)))
    split_corpus(noisy, output_directory / "noisy")


if __name__ == "__main__":
    arguments = build_parser(
        __doc__,
        digits="a corpus table of the Free Spoken Digit Dataset",
        noise="a directory of background noises",
        out_dir=None,
    ).parse_args()
    with report_errors():
        prepare(arguments.digits, arguments.noise, arguments.out_dir)
