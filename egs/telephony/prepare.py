"""Write train.tsv, test.tsv and words.txt for the Telephony task, from Asterisk's prompts."""

import sys
from pathlib import Path

from common.asterisk import compute_name_checksum, fetch_prompts, read_prompts
from common.scripting import build_parser, report_errors, write_corpus, write_lines, write_words

from kaldiwrap.corpus import Corpus, Utterance, spoken_words


def is_test(prompt: Utterance) -> bool:
    return compute_name_checksum(prompt) % 8 == 0


def prepare(output_directory: Path, languages: list[str], prompts_directory: Path | None) -> None:
    corpora = [read_prompts(prompts_directory or fetch_prompts(code), code) for code in dict.fromkeys(languages)]
    transcribed, empty_problems = spoken_words(Corpus([p for corpus in corpora for p in corpus.utterances], []))
    prompts = [prompt.utterance for prompt in transcribed]
    for name, held_out in (("train.tsv", False), ("test.tsv", True)):
        write_corpus([prompt for prompt in prompts if is_test(prompt) == held_out], output_directory / name)
    write_words(transcribed, output_directory / "words.txt")
    if excluded := [problem for corpus in corpora for problem in corpus.problems] + empty_problems:
        write_lines(excluded, output_directory / "left-out.txt")
        print(f"{output_directory / 'left-out.txt'}: {len(excluded)} prompts with no audio or words", file=sys.stderr)


if __name__ == "__main__":
    parser = build_parser(__doc__, out_dir=None)
    parser.add_argument("--prompts", type=Path, metavar="DIR", help="unpacked prompts; default: fetch them")
    parser.add_argument("--languages", nargs="+", default=["en", "es", "fr"], metavar="CODE")
    arguments = parser.parse_args()
    with report_errors():
        prepare(arguments.out_dir, arguments.languages, arguments.prompts)
