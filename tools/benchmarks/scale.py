"""How acoustic training's time and memory grow with the corpus, at one schedule and one size of model.

The corpus is speed-perturbed at up to ten speeds, each with separate speakers. Training runs on workers, to
separate their CPU time, which more workers would divide, from the coordinator's, which they would not.
"""

import argparse
import dataclasses
import logging
import multiprocessing
import re
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from kaldiwrap.audio.channel import Channel
from kaldiwrap.corpus import Utterance, read_corpus, summarize_corpus, write_table
from kaldiwrap.recipe.settings import Inputs, Settings
from kaldiwrap.recipe.simulation import CORPUS_FILE, simulate_corpus
from kaldiwrap.recipe.train import train_acoustic_model
from kaldiwrap.runtime.cluster.mailbox import ResourceUsage
from kaldiwrap.runtime.executor import current_cluster, using_jobs
from kaldiwrap.runtime.jobs import use_single_malloc_arena
from kaldiwrap.runtime.progress import configure_logging
from kaldiwrap.scoring.tables import format_markdown_table

SPEEDS = (1.0, 0.98, 1.02, 0.96, 1.04, 0.94, 1.06, 0.92, 1.08, 0.9)


class Totals(NamedTuple):
    """Cumulative usage."""

    coordinator: float
    workers: float
    jobs: int
    wall: float


class StageTimer(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.job_usages = current_cluster.get().job_usages
        self.totals = {"start": self.get_totals()}

    def get_totals(self) -> Totals:
        workers = sum(usage.cpu_seconds for usage in self.job_usages)
        return Totals(ResourceUsage.measure_process().cpu_seconds, workers, len(self.job_usages), time.monotonic())

    def emit(self, record: logging.LogRecord) -> None:
        if finished := re.match(r"(\S+): done in", record.getMessage()):
            self.totals[finished[1]] = self.get_totals()


def make_speed_copy(speed: float, corpus: Path, directory: Path) -> list[Utterance]:
    directory = directory / f"speed-{speed}"
    if not (directory / CORPUS_FILE).exists():
        simulate_corpus(read_corpus([corpus]), Channel(speed=(speed,)), directory)
    return [
        dataclasses.replace(utterance, id=f"{utterance.id}-{speed}", speaker=f"{utterance.speaker}-{speed}")
        for utterance in read_corpus([directory / CORPUS_FILE]).utterances
    ]


def fix_model_size(hours: float, settings: Settings) -> Settings:
    steps = {
        name: dataclasses.replace(step, leaves=step.get_leaf_count(hours), gaussians=step.get_gaussian_count(hours))
        for name, step in settings.steps.items()
        if name in settings.schedule
    }
    return dataclasses.replace(settings, steps=steps)


def measure_training(table: Path, settings: Settings, cmd: str, jobs: int) -> str:
    use_single_malloc_arena()
    configure_logging()
    work = table.with_suffix(".work")
    shutil.rmtree(work, ignore_errors=True)
    with using_jobs(jobs, cmd):
        logging.getLogger("kaldiwrap").addHandler(timer := StageTimer())
        train_acoustic_model(Inputs((table,)), settings, work)
        names, totals = list(timer.totals), list(timer.totals.values())
    spans = [*zip(names[1:], totals, totals[1:], strict=False), ("all", totals[0], totals[-1])]
    rows = [
        [name, *(f"{round(end - start, 1):,}" for start, end in zip(first, last, strict=True))]
        for name, first, last in spans
    ]
    disk = sum(path.stat().st_size for path in work.rglob("*")) / 1e9
    shutil.rmtree(work)
    return (
        f"{format_markdown_table(['Stage', 'Coordinator, CPU s', 'Workers, CPU s', 'Jobs', 'Wall, s'], rows)}\n\n"
        f"Peak memory: coordinator {ResourceUsage.measure_process().peak_megabytes} MB, "
        f"worker {max(usage.peak_megabytes for usage in timer.job_usages)} MB. Work directory: {disk:.1f} GB.\n"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="train.tsv from egs/librispeech/prepare.py")
    parser.add_argument("directory", type=Path, help="caches the copies, 0.5 GB each")
    parser.add_argument("--cmd", required=True, help="a launcher, such as utils/run.pl")
    parser.add_argument("--nj", type=int, default=2)
    parser.add_argument("--copies", type=int, nargs="+", choices=range(1, 11), default=[1, 10])
    parser.add_argument("--config", type=Path, help="another schedule, as for kaldiwrap train")
    arguments = parser.parse_args()
    copies = [
        make_speed_copy(speed, arguments.corpus, arguments.directory) for speed in SPEEDS[: max(arguments.copies)]
    ]
    settings = fix_model_size(
        summarize_corpus(copies[0]).hours, Settings.load(config=arguments.config, default_preset="gmm")
    )
    for count in arguments.copies:
        utterances = [utterance for copy in copies[:count] for utterance in copy]
        write_table(utterances, table := arguments.directory / f"copies-{count}.tsv")
        # Use a new process for each size, so that each has its own peak memory.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            report = process.submit(measure_training, table, settings, arguments.cmd, arguments.nj).result()
        print(f"## {summarize_corpus(utterances)}\n\n{report}", flush=True)
