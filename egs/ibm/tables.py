"""Print the recipe's results in the paper's layout."""

import json
from pathlib import Path
from statistics import mean
from typing import Any

from common.scripting import build_parser

from kaldiwrap.corpus import read_corpus
from kaldiwrap.formats.text import read_text
from kaldiwrap.model.manifest import Manifest
from kaldiwrap.scoring.tables import format_markdown_table, format_with_interval
from kaldiwrap.scoring.wer import Proportion

LANGUAGES = ("en", "es", "fr")
TRILINGUAL = "en-es-fr"
WER_HEADING = "WER, % (95% interval)"

Results = dict[str, dict[str, Any]]


def format_cell(metrics: dict[str, Any] | None) -> str:
    return format_with_interval(metrics["wer"], metrics["interval"]) if metrics else ""


def format_language_table(results: Results) -> str:
    rows = {
        "Monolingual": [results[code][code] for code in LANGUAGES],
        "English and French": [results[code].get("en-fr") for code in LANGUAGES],
        "English and Spanish": [results[code].get("en-es") for code in LANGUAGES],
        "Trilingual": [results[code][TRILINGUAL] for code in LANGUAGES],
        "Trilingual, language given": [results[f"{code}-given"][TRILINGUAL] for code in LANGUAGES],
    }
    means = {name: f"{mean(metrics['wer'] for metrics in row):.1f}" for name, row in rows.items() if all(row)}
    lines = ([name, *map(format_cell, row), means.get(name, "")] for name, row in rows.items())
    return format_markdown_table(["System", *LANGUAGES, "Mean"], lines)


def format_allocation_table(results: Results, exp: Path) -> str:
    rows = []
    for name, metrics in results["allotment"].items():
        final_stage = Manifest.load(exp / name).training["steps"]["am-sat"]
        rows.append([name, final_stage["pdfs"], final_stage["gaussians"], format_cell(metrics)])
    return format_markdown_table(["System", "States", "Gaussians", WER_HEADING], rows)


def format_cleanup_table(results: Results, exp: Path, data: Path) -> str:
    swapped = set(read_text(data / "swapped.txt").split())
    others = {utterance.id for utterance in read_corpus([data / "swapped.tsv"]).utterances} - swapped
    rows = []
    for name, metrics in results["rejection"].items():
        excluded = read_text(exp / "stages.work" / name / "left-out.txt")
        proportions = [Proportion.from_outcomes([f": {id}: " in excluded for id in ids]) for ids in (swapped, others)]
        rows.append(
            [
                name,
                *(format_with_interval(proportion.percent, proportion.interval) for proportion in proportions),
                format_cell(metrics),
            ]
        )
    header = [f"Left out, % of {len(swapped)} swapped", f"Left out, % of {len(others)} others"]
    return format_markdown_table(["System", *header, WER_HEADING], rows)


if __name__ == "__main__":
    directory = build_parser(__doc__, directory="the directory that contains data/ and exp/").parse_args().directory
    exp = directory / "exp"
    results = json.loads((exp / "results.json").read_bytes())
    print(
        format_language_table(results),
        format_allocation_table(results, exp),
        format_cleanup_table(results, exp, directory / "data"),
        sep="\n\n",
    )
