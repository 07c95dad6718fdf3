"""Alignment benchmarks.

align.py long MODEL CORPUS... --work DIR [--minutes 60] [--errors 0.05]
align.py speed MODEL CORPUS --work DIR [--mfa PROGRAM DICTIONARY MFA_MODEL]
"""

import json
import os
import random
from pathlib import Path

import click
import numpy as np
import soundfile
from measuring import KALDIWRAP, measure, measure_median

from kaldiwrap import audio
from kaldiwrap.corpus import read_corpus, write_table

PATH = click.Path(path_type=Path)
RATE = 8000
SILENCE_SECONDS = (0, 0, 0.3, 1)  # Digital silence after a prompt.


def time_command(name, command, measure_cost=measure, **options):
    cost = measure_cost(command, **options)
    print(f"{name}: {cost.wall:.2f} s, {cost.cpu:.2f} CPU s, largest process {cost.largest_megabytes:.0f} MB")
    return cost.wall


def time_alignment(name, model, corpus, output, *options, measure_cost=measure):
    return time_command(name, [*KALDIWRAP, "align", model, corpus, "-o", output, *options], measure_cost)


def read_results(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.argument("model", type=PATH)
@click.argument("corpora", nargs=-1, type=PATH)
@click.option("--work", type=PATH, required=True)
@click.option("--minutes", default=60.0)
@click.option("--errors", default=0.05, help="The fraction of words that are substituted or deleted.")
@click.option("--seed", default=0)
def long(model, corpora, work, minutes, errors, seed):
    """Align shuffled prompts joined into one recording, with a corrupted transcript and no language label."""
    work.mkdir(parents=True, exist_ok=True)
    rng, prompts = random.Random(seed), read_corpus(corpora).utterances
    rng.shuffle(prompts)
    prompts = prompts[: np.searchsorted(np.cumsum([prompt.seconds for prompt in prompts]), 60 * minutes) + 1]
    write_table(prompts, work / "alone.tsv")
    time_alignment("One by one", model, work / "alone.tsv", work / "alone.jsonl")
    separate_results = read_results(work / "alone.jsonl")

    substitutes = [word["word"] for result in separate_results for word in result["words"] if word["phones"]]
    text, prompt_starts, intact_starts, corrupted_spans = [], [], [], []
    with soundfile.SoundFile(work / "joined.wav", "w", RATE, 1) as joined:
        for prompt, result in zip(prompts, separate_results, strict=True):
            offset, first = joined.frames / RATE, None
            joined.write(audio.load(prompt.audio, RATE))
            joined.write(np.zeros(int(RATE * rng.choice(SILENCE_SECONDS))))
            for word in result["words"]:
                is_spoken = bool(word["phones"])
                is_corrupted = is_spoken and rng.random() < errors
                span = offset + word["start"], offset + word["end"]
                if is_corrupted:
                    corrupted_spans.append(span)
                    if rng.random() < 0.5:
                        continue
                elif is_spoken:
                    intact_starts.append((len(text), span[0]))
                first = first or (is_spoken and (len(text), span[0]))
                text.append(rng.choice(substitutes) if is_corrupted else word["word"])
            prompt_starts.append(first)
        print(f"{len(prompts)} prompts, {joined.frames / RATE / 60:.1f} minutes, {len(text)} tokens")
    (work / "joined.txt").write_text(" ".join(text), encoding="utf-8")
    time_alignment("Joined", model, work / "joined.wav", work / "joined.jsonl")
    (result,) = read_results(work / "joined.jsonl")
    words, mismatches = result["words"], result["mismatches"]

    def compute_hit_rate(starts):
        return np.mean([bool(start) and abs(words[start[0]]["start"] - start[1]) <= 0.1 for start in starts])

    detected = [
        any(mismatch["start"] <= end and start <= mismatch["end"] for mismatch in mismatches)
        for start, end in corrupted_spans
    ]
    print(f"Prompt starts within 100 ms: {compute_hit_rate(prompt_starts):.1%}, counting emptied prompts as misses")
    print(f"Starts of the unchanged words within 100 ms: {compute_hit_rate(intact_starts):.1%}")
    print(f"Changed words that are marked: {np.mean(detected):.1%} of {len(detected)}")
    print(f"Unchanged words that are marked: {np.mean([not words[index]['phones'] for index, _ in intact_starts]):.1%}")


@main.command()
@click.argument("model", type=PATH)
@click.argument("corpus", type=PATH)
@click.option("--work", type=PATH, required=True)
@click.option("--mfa", nargs=3, type=PATH, metavar="PROGRAM DICTIONARY MFA_MODEL")
def speed(model, corpus, work, mfa):
    """Align a corpus to TextGrids, and its first file of over 2 s alone. Both tools read the same directory."""
    utterances = read_corpus([corpus]).utterances
    files = {
        utterance.id: work / "corpus" / utterance.speaker / f"{utterance.id}{utterance.audio.path.suffix}"
        for utterance in utterances
    }
    for utterance in utterances:
        files[utterance.id].parent.mkdir(parents=True, exist_ok=True)
        files[utterance.id].write_bytes(utterance.audio.path.read_bytes())
        files[utterance.id].with_suffix(".lab").write_text(utterance.text, encoding="utf-8")
    single_file = files[next(utterance.id for utterance in utterances if utterance.seconds > 2)]
    our_seconds = [
        time_alignment(
            "kaldiwrap, one file",
            model,
            single_file,
            work / "ours.TextGrid",
            "--format=textgrid",
            measure_cost=measure_median,
        ),
        time_alignment("kaldiwrap, corpus", model, work / "corpus", work / "ours", "--format=textgrid"),
    ]
    if mfa:
        program, *resources = mfa
        path = f"{program.absolute().parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PATH": path, "MFA_ROOT_DIR": str(work.absolute() / "mfa")}
        jobs = f"--num_jobs={len(os.sched_getaffinity(0))}"
        corpus_arguments = ["align", work / "corpus", *resources, work / "theirs", jobs]
        file_arguments = [
            "align_one",
            single_file,
            single_file.with_suffix(".lab"),
            *resources,
            work / "theirs.TextGrid",
        ]
        peer_seconds = [
            time_command(
                "MFA, one file", [program, *file_arguments, "--quiet"], measure_median, environment=environment
            ),
            time_command(
                "MFA, corpus",
                [program, *corpus_arguments, "--clean", "--overwrite", "--quiet"],
                environment=environment,
            ),
        ]
        print("MFA takes {:.1f} and {:.1f} times as long".format(*np.divide(peer_seconds, our_seconds)))
        print(f"TextGrids: {[len(list((work / name).rglob('*.TextGrid'))) for name in ('ours', 'theirs')]}")


if __name__ == "__main__":
    main()
