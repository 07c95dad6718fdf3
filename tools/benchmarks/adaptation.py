"""Errors on each speaker's digits, one file at a time, before and after adapting on thirty other recordings.

    python tools/benchmarks/adaptation.py MODEL digits.tsv

The profile is made from the first three takes of each digit. Recognition chooses among the ten.
"""

import argparse
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from kaldiwrap.corpus import Corpus, read_corpus
from kaldiwrap.recognizer.adapter import Adapter
from kaldiwrap.recognizer.constraint import Constraint
from kaldiwrap.recognizer.transcriber import Transcriber
from kaldiwrap.runtime.executor import using_jobs
from kaldiwrap.scoring.tables import format_markdown_table

ENROLMENT_TAKES = 3


def compare_profiles(model, corpus):
    enrolment, test, take_counts = defaultdict(list), defaultdict(list), Counter()
    for utterance in sorted(read_corpus([corpus]).utterances, key=lambda utterance: (len(utterance.id), utterance.id)):
        take_counts[utterance.speaker, utterance.text] += 1
        is_enrolment = take_counts[utterance.speaker, utterance.text] <= ENROLMENT_TAKES
        (enrolment if is_enrolment else test)[utterance.speaker].append(replace(utterance, speaker=None))
    constraint, adapter = Constraint(sorted({text for _, text in take_counts}), reject=False), Adapter(model)

    def count_errors(speaker, profile):
        transcriber.set_profile(profile)
        results = transcriber.transcribe_all(test[speaker], "en", constraint)
        return sum(result.text != utterance.text for result, utterance in zip(results, test[speaker], strict=True))

    rows = []
    with Transcriber(model) as transcriber:
        for speaker, utterances in sorted(enrolment.items()):
            profile, _ = adapter.update_profile(None, *adapter.aligner.normalise_transcripts(Corpus(utterances, [])))
            rows.append([speaker, len(test[speaker]), count_errors(speaker, None), count_errors(speaker, profile)])
    totals = ["all", *map(sum, list(zip(*rows, strict=True))[1:])]
    print(format_markdown_table(["Speaker", "Digits", "Errors before", "After"], [*rows, totals]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("model", "corpus"):
        parser.add_argument(name, type=Path)
    with using_jobs(None):
        compare_profiles(**vars(parser.parse_args()))
