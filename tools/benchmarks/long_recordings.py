"""A corpus's utterances joined into one recording, against the same utterances one by one.

    python tools/benchmarks/long_recordings.py MODEL TEST.tsv SCRATCH --minutes 60

The utterances are joined as they are, with no added silence, in shuffled runs of one language. They are
repeated, in a new order each time, until the recording is long enough.
"""

import argparse
import json
import random
from pathlib import Path

import soundfile
from measuring import KALDIWRAP, measure

from kaldiwrap import audio
from kaldiwrap.corpus import read_corpus, spoken_words
from kaldiwrap.scoring.wer import count_errors

RATE = 8000
MAX_RUN_LENGTH = 8  # Utterances.


def shuffle_in_runs(speech, seconds):
    shuffler, total = random.Random(0), 0.0
    while total < seconds:
        queues = {}
        for item in shuffler.sample(speech, len(speech)):
            queues.setdefault(item.utterance.language, []).append(item)
        while languages := sorted(language for language in queues if queues[language]):
            queue = queues[shuffler.choice(languages)]
            for _ in range(min(shuffler.randint(1, MAX_RUN_LENGTH), len(queue))):
                total += queue[-1].utterance.seconds
                yield queue.pop()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("model", "corpus", "scratch"):
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--only-joined", action="store_true")
    options = parser.parse_args()
    options.scratch.mkdir(parents=True, exist_ok=True)
    joined = list(shuffle_in_runs(spoken_words(read_corpus([options.corpus]))[0], 60 * options.minutes))
    with soundfile.SoundFile(options.scratch / "joined.wav", "w", RATE, 1) as file:
        for utterance, _ in joined:
            file.write(audio.load(utterance.audio, RATE))
        minutes = file.frames / RATE / 60

    def run_json_command(*arguments):
        cost = measure([*KALDIWRAP, *arguments], output=(output := options.scratch / "result.json"))
        return cost, json.loads(output.read_bytes())

    cost, result = run_json_command("transcribe", options.model, options.scratch / "joined.wav", "--format", "json")
    reference = [word.spelling for _, words in joined for word in words]
    wer = 100 * count_errors(reference, result["text"].split()).total / len(reference)
    print(f"Joined: {minutes:.1f} minutes, {len(result['segments'])} segments, {wer:.1f}% WER")
    print(f"        {cost}")
    if not options.only_joined:
        _, score = run_json_command("evaluate", options.model, options.corpus, "--json", "--one-by-one")
        print(f"One by one: {score['wer']:.1f}% WER")


if __name__ == "__main__":
    main()
