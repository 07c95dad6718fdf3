"""Print the WER of unseen speakers before and after batch and online adaptation."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from common.scripting import build_parser, format_wer, report_errors

from kaldiwrap.recipe.update.adapt import adapt_model
from kaldiwrap.recognizer.adapter import Adapter
from kaldiwrap.recognizer.constraint import Constraint
from kaldiwrap.recognizer.evaluate import evaluate_model
from kaldiwrap.recognizer.transcriber import Transcriber
from kaldiwrap.runtime.executor import using_jobs
from kaldiwrap.scoring.tables import format_markdown_table
from kaldiwrap.scoring.wer import ErrorCounts, ErrorRate

CONFIRMED_COUNTS = (0, 3, 10, 20)


def list_speaker_directories(directory: Path) -> list[Path]:
    return sorted(path.parent for path in directory.glob("*/test.tsv"))


def evaluate_speaker(
    recognizer: Transcriber, speaker: Path, use_phrase_list: bool, use_speaker_labels: bool
) -> list[ErrorCounts]:
    digits = Constraint(phrases=speaker.parent / "digits.txt", reject=False) if use_phrase_list else None
    digits_report = evaluate_model(recognizer, [speaker / "test.tsv"], None, use_speaker_labels, digits)
    return [utterance.errors for utterance in digits_report.utterances]


def format_pooled_wer(by_speaker: Sequence[list[ErrorCounts]]) -> str:
    return format_wer([counts for speaker_counts in by_speaker for counts in speaker_counts])


def evaluate_batch_adaptation(model: Path, data: Path) -> Iterator[list[str]]:
    conditions = {
        "Ten digits, each file alone": (True, False),
        "Ten digits, speaker labels": (True, True),
        "All words, each file alone": (False, False),
        "All words, speaker labels": (False, True),
    }
    results: dict[str, tuple[list[list[ErrorCounts]], ...]] = {name: ([], []) for name in conditions}
    for speaker in list_speaker_directories(data / "clean"):
        adapted = model.with_name(f"adapted-{speaker.name}")
        adapt_model(model, [speaker / "adapt.tsv"], adapted)
        for side, directory in enumerate((model, adapted)):
            with Transcriber(directory) as recognizer:
                for name, condition in conditions.items():
                    results[name][side].append(evaluate_speaker(recognizer, speaker, *condition))
    for name, (before, after) in results.items():
        pairs = [
            (ErrorRate.from_counts(old).wer, ErrorRate.from_counts(new).wer)
            for old, new in zip(before, after, strict=True)
        ]
        yield [
            name,
            format_pooled_wer(before),
            format_pooled_wer(after),
            *(f"{old:.0f} to {new:.0f}" for old, new in pairs),
        ]


def evaluate_online_adaptation(model: Path, directory: Path) -> list[str]:
    adapter, results = Adapter(model), {count: [] for count in CONFIRMED_COUNTS}
    with Transcriber(model) as recognizer:
        for speaker in list_speaker_directories(directory):
            profile, (references, _) = None, adapter.aligner.read_transcripts([speaker / "adapt.tsv"])
            for count in range(max(CONFIRMED_COUNTS) + 1):
                if count:
                    profile, _ = adapter.update_profile(profile, [references[count - 1]])
                if count in results:
                    recognizer.set_profile(profile)
                    results[count].append(
                        evaluate_speaker(recognizer, speaker, use_phrase_list=True, use_speaker_labels=False)
                    )
    return [directory.name, *map(format_pooled_wer, results.values())]


if __name__ == "__main__":
    arguments = build_parser(__doc__, exp="the recipe's output", data="prepare.py's output").parse_args()
    exp, data = arguments.exp, arguments.data
    with report_errors(), using_jobs(None):
        header = ["Recognising", "Before", "After", *(path.name for path in list_speaker_directories(data / "clean"))]
        print(format_markdown_table(header, evaluate_batch_adaptation(exp / "telephony", data)), end="\n\n", flush=True)
        rows = (evaluate_online_adaptation(exp / "monophones", data / name) for name in ("clean", "noisy"))
        print(format_markdown_table(["Digits confirmed", *map(str, CONFIRMED_COUNTS)], rows))
