"""Write training tables, and for each test speaker 120 isolated commands, their phrase list, and other prompts."""

import sys
from collections.abc import Sequence
from pathlib import Path

from common.asterisk import compute_name_checksum, fetch_prompts, read_prompts
from common.librispeech import read_librispeech
from common.scripting import build_parser, report_errors, write_corpus, write_lines

from kaldiwrap.corpus import TranscribedUtterance, spoken_words
from kaldiwrap.formats.text import read_lines

TRAINING_LANGUAGES = ("en", "es", "fr")
COMMAND_COUNT = 120
MAX_COMMAND_WORDS = 4
OTHER_PROMPT_COUNT = 80
SHORT_LIST_SIZE = 100


def select_test_prompts(
    prompts: Sequence[TranscribedUtterance],
) -> tuple[list[TranscribedUtterance], list[TranscribedUtterance]]:
    """Select distinct commands and other test prompts. Even checksums are reserved for development."""
    pool = sorted((prompt for prompt in prompts if compute_name_checksum(prompt) % 2), key=compute_name_checksum)
    short = {prompt.words: prompt for prompt in pool if len(prompt.words) <= MAX_COMMAND_WORDS}
    commands = list(short.values())[:COMMAND_COUNT]
    return commands, [prompt for prompt in pool if prompt not in commands][:OTHER_PROMPT_COUNT]


def write_reference_lexicon(commands: Sequence[TranscribedUtterance], wikipron: Path, path: Path) -> None:
    """Write the Wiktionary pronunciations that exist for the words of `commands`."""
    words = {word.spelling for prompt in commands for word in prompt.words}
    language = commands[0].utterance.language
    rows = (line.split("\t") for _, line in read_lines(wikipron / f"{language}.tsv.gz"))
    entries = [(word.lower(), phones) for word, phones in rows if word.lower() in words]
    write_lines((f"{word}\t{language}\t{phones}" for word, phones in entries), path)
    print(f"{path}: {len(dict(entries))} of {len(words)} words", file=sys.stderr)


def prepare(data: Path, librispeech: Path, output_directory: Path, prompts_directory: Path | None) -> None:
    directories = {code: prompts_directory or fetch_prompts(code) for code in (*TRAINING_LANGUAGES, "it")}
    for code, directory in (directories | {"en_GB": data / "prompts-en-gb", "sv": data / "prompts-sv"}).items():
        prompts, _ = spoken_words(read_prompts(directory, code))
        commands, others = select_test_prompts(prompts)
        write_corpus([prompt.utterance for prompt in commands], output_directory / code / "commands.tsv")
        write_corpus([prompt.utterance for prompt in commands + others], output_directory / code / "all.tsv")
        texts = [prompt.utterance.text for prompt in commands]
        write_lines(texts, output_directory / code / "list.txt")
        write_lines(texts[:SHORT_LIST_SIZE], output_directory / code / "short-list.txt")
        write_reference_lexicon(commands, data / "wikipron", output_directory / code / "given.tsv")
        if code in TRAINING_LANGUAGES:
            training_set = [prompt.utterance for prompt in prompts if prompt not in commands + others]
            write_corpus(training_set, output_directory / code / "train.tsv")
    write_corpus(read_librispeech(librispeech)[::5], output_directory / "read.tsv")


if __name__ == "__main__":
    parser = build_parser(
        __doc__,
        data="the directory with prompts-en-gb/, prompts-sv/ and wikipron/",
        librispeech="LibriSpeech's test-clean directory",
        out_dir=None,
    )
    parser.add_argument("--prompts", type=Path, metavar="DIR", help="unpacked prompts; default: fetch them")
    arguments = parser.parse_args()
    with report_errors():
        prepare(arguments.data, arguments.librispeech, arguments.out_dir, arguments.prompts)
