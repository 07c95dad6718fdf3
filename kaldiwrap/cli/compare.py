from pathlib import Path
from typing import Any

import click

from kaldiwrap.cli import _options
from kaldiwrap.cli._options import PATH


@click.command()
@click.argument("first", metavar="MODEL1", type=PATH)
@click.argument("second", metavar="MODEL2", type=PATH)
@_options.corpora
@_options.language_and_constraint
@_options.one_by_one
@_options.as_json
@_options.active_jobs
def command(
    first: Path,
    second: Path,
    corpora: tuple[Path, ...],
    language: str | None,
    one_by_one: bool,
    as_json: bool,
    **constraint: Any,
) -> None:
    """Test whether the WER difference between two models is significant."""
    import dataclasses
    import json

    from kaldiwrap.recognizer.constraint import Constraint
    from kaldiwrap.recognizer.evaluate import evaluate_models
    from kaldiwrap.recognizer.transcriber import Transcriber
    from kaldiwrap.scoring.significance import WerDifference
    from kaldiwrap.scoring.tables import format_comparison_table, format_difference_table, format_significance

    with Transcriber(first) as first_transcriber, Transcriber(second) as second_transcriber:
        transcribers = [first_transcriber, second_transcriber]
        baseline, other = evaluate_models(transcribers, corpora, language, not one_by_one, Constraint(**constraint))
    _options.log_problems(dict.fromkeys([*baseline.problems, *other.problems]))
    difference = WerDifference.from_errors(baseline.errors, other.errors)
    if as_json:
        systems = {"first": baseline.as_json(), "second": other.as_json()}
        click.echo(json.dumps(systems | {"difference": dataclasses.asdict(difference)}, ensure_ascii=False))
    else:
        names = str(first), str(second) if second != first else f"{second}, again"
        click.echo(format_comparison_table({names[0]: baseline.as_json(), names[1]: other.as_json()}) + "\n")
        click.echo(format_difference_table(names[0], {names[1]: difference}) + "\n")
        click.echo(format_significance(*names, difference))
