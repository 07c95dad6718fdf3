"""Write swapped.tsv, the prompts with 5% of transcripts permuted, and swapped.txt, their IDs."""

from dataclasses import replace
from pathlib import Path

from common.scripting import build_parser, report_errors, write_lines

from kaldiwrap.corpus import Utterance, read_corpus, write_table
from kaldiwrap.features.speaker_groups import compute_shuffle_key

LANGUAGES = ("en", "es", "fr")
SWAPPED_FRACTION = 0.05


def permute_transcripts(prompts: list[Utterance]) -> dict[str, str | None]:
    """Rotate the transcripts within a deterministic sample of `prompts`, which preserves their language."""
    sample = sorted(prompts, key=lambda prompt: compute_shuffle_key(f"swap {prompt.id}"))[
        : round(SWAPPED_FRACTION * len(prompts))
    ]
    pairs = zip(sample, [*sample[1:], *sample[:1]], strict=True)
    return {prompt.id: other.text for prompt, other in pairs if other.text != prompt.text}


def prepare(data: Path) -> None:
    corpora = [read_corpus([data / code / "train.tsv"]).utterances for code in LANGUAGES]
    wrong_texts = {id: text for prompts in corpora for id, text in permute_transcripts(prompts).items()}
    swapped = [
        replace(prompt, text=wrong_texts.get(prompt.id, prompt.text)) for prompts in corpora for prompt in prompts
    ]
    write_table(swapped, data / "swapped.tsv")
    write_lines(wrong_texts, data / "swapped.txt")


if __name__ == "__main__":
    arguments = build_parser(__doc__, data="the directory with en/, es/ and fr/").parse_args()
    with report_errors():
        prepare(arguments.data)
