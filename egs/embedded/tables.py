"""Print the recipe's results as summary tables, with one column per speaker."""

import json
from typing import Any

from common.scripting import build_parser

from kaldiwrap.scoring.tables import format_markdown_table, format_with_interval

SPEAKERS = ("en", "es", "fr", "en_GB", "it", "sv")
# Each row is (heading, test, system, metric). `{}` is the speaker's language.
TABLES = {
    "Acoustic models: commands right, %": [
        ("Monolingual, 8 Gaussians", "pronounced", "{}-8", "right"),
        ("Monolingual, 16", "pronounced", "{}-16", "right"),
        ("Shared, 8", "pronounced", "shared-8", "right"),
        ("Shared, 16", "pronounced", "shared-16", "right"),
        ("Shared triphones, adapted", "pronounced", "triphones", "right"),
    ],
    "Pronunciations and language: commands right, %": [
        ("Both given", "given", "shared-16", "right"),
        ("Automatic pronunciations", "pronounced", "shared-16", "right"),
        ("Both automatic", "guessed", "shared-16", "right"),
    ],
    "Rejection, %": [
        ("Shared, 16: listed but rejected", "rejection", "shared-16", "rejected"),
        ("Shared, 16: others accepted", "rejection", "shared-16", "accepted"),
        ("Triphones: listed but rejected", "rejection", "triphones", "rejected"),
        ("Triphones: others accepted", "rejection", "triphones", "accepted"),
    ],
}


def format_cell(results: dict[str, Any], speaker: str, test: str, system: str, metric: str) -> str:
    if not (metrics := results.get(f"{speaker}-{test}", {}).get(system.format(speaker[:2]))):
        return ""
    proportion = metrics["matches"][metric]
    return format_with_interval(proportion["percent"], proportion["interval"])


if __name__ == "__main__":
    exp = build_parser(__doc__, exp="the recipe's output directory").parse_args().exp
    results = json.loads((exp / "results.json").read_bytes())
    for title, rows in TABLES.items():
        cells = [[heading, *(format_cell(results, speaker, *keys) for speaker in SPEAKERS)] for heading, *keys in rows]
        print(f"## {title}\n\n{format_markdown_table(['', *SPEAKERS], cells)}\n")
    print("".join((exp / "results.md").read_text(encoding="utf-8").partition("## Sizes")[1:]), end="")
