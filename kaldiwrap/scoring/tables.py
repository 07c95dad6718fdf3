"""Format results as Markdown tables, which are also readable in a terminal."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from kaldiwrap.scoring.evaluation import NO_LANGUAGE, Evaluation
from kaldiwrap.scoring.significance import SIGNIFICANCE_LEVEL, WerDifference


def format_markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]], num_label_columns: int = 1) -> str:
    """Left-align the first `num_label_columns` columns and right-align the numeric rest."""
    cells = [[str(cell).replace("|", r"\|") for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    is_label = [index < num_label_columns for index in range(len(widths))]
    cells.insert(1, ["-" * (width - 1) + ("-" if is_label[index] else ":") for index, width in enumerate(widths)])
    aligners = [str.ljust if label else str.rjust for label in is_label]
    padded = [[align(cell, width) for align, cell, width in zip(aligners, row, widths, strict=True)] for row in cells]
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)


def format_with_interval(value: float, interval: Sequence[float]) -> str:
    return f"{value:.1f} ({interval[0]:.1f} to {interval[1]:.1f})"


def _format_wer_table(evaluation: Evaluation) -> str:
    scores = evaluation.by_language | ({"all": evaluation.overall} if len(evaluation.by_language) > 1 else {})
    header = ["Language", "Utterances", "Words", "WER, % (95% interval)", "Sub", "Del", "Ins", "Language accuracy, %"]
    rows = []
    for name, score in scores.items():
        wer = format_with_interval(score.wer, score.interval)
        errors = score.substitutions, score.deletions, score.insertions
        rows.append([name, score.utterances, score.words, wer, *errors, f"{score.language_accuracy:.1f}"])
    return format_markdown_table(header, rows)


def format_evaluation_tables(evaluation: Evaluation) -> str:
    """Format the WER table, then the language, phrase and confidence tables that apply."""
    metrics, tables = evaluation.as_json(), [_format_wer_table(evaluation)]
    if _is_multilingual(metrics):
        tables.append(_format_single_row_table(_format_language_cells(metrics)))
        tables.append(_format_confusion_table(evaluation.language_errors.confusion))
    if phrase_cells := _format_phrase_cells(metrics):
        tables.append(_format_single_row_table(phrase_cells))
    if (confidence := evaluation.confidence) and confidence.auc is not None:
        auc, calibration_error = f"{confidence.auc:.3f}", f"{confidence.calibration_error:.3f}"
        tables.append(_format_single_row_table({"Word confidence: AUC": auc, "Calibration error": calibration_error}))
    return "\n\n".join(tables)


def format_comparison_table(systems: Mapping[str, Mapping[str, Any]]) -> str:
    """Format one row per system; the values of `systems` come from `Evaluation.as_json()`."""
    multilingual = any(map(_is_multilingual, systems.values()))
    rows = {}
    for name, metrics in systems.items():
        cells = {"WER, % (95% interval)": format_with_interval(metrics["wer"], metrics["interval"])}
        if len(metrics["languages"]) > 1:
            cells |= {language: f"{score['wer']:.1f}" for language, score in metrics["languages"].items()}
        rows[name] = cells | (_format_language_cells(metrics) if multilingual else {}) | _format_phrase_cells(metrics)
    header = list(dict.fromkeys(heading for cells in rows.values() for heading in cells))
    body = ([name, *(cells.get(heading, "") for heading in header)] for name, cells in rows.items())
    return format_markdown_table(["System", *header], body)


def format_difference_table(baseline: str, differences: Mapping[str, WerDifference]) -> str:
    header = ["System", f"Less {baseline}, points (95% interval)", "Utterances better", "Worse", "p"]
    rows = []
    for name, difference in differences.items():
        points = format_with_interval(difference.points, difference.interval)
        p_value = "< 0.001" if difference.p < 0.001 else f"{difference.p:.3f}"
        rows.append([name, points, difference.better, difference.worse, p_value])
    return format_markdown_table(header, rows)


def format_significance(first: str, second: str, difference: WerDifference) -> str:
    if difference.p >= SIGNIFICANCE_LEVEL:
        return "The difference is not statistically significant on this corpus."
    return f"{second if difference.points < 0 else first} makes fewer errors (statistically significant)."


def _is_multilingual(metrics: Mapping[str, Any]) -> bool:
    errors = metrics["language_errors"]
    return bool(len(metrics["languages"]) > 1 or errors["word_miss"] or errors["mixed"])


def _format_language_cells(metrics: Mapping[str, Any]) -> dict[str, str]:
    errors = metrics["language_errors"]
    cells = {"Word miss, %": f"{errors['word_miss']:.1f}", "Sentence miss, %": f"{errors['sentence_miss']:.1f}"}
    if errors["mixed"] < metrics["utterances"]:
        cells["Language accuracy, %"] = f"{metrics['language_accuracy']:.1f}"
    if errors["mixed"]:
        cells["Mixed, with every language found"] = f"{errors['mixed_found']} of {errors['mixed']}"
    return cells


def _format_phrase_cells(metrics: Mapping[str, Any]) -> dict[str, str]:
    headings = {"right": "Listed: correct", "rejected": "Listed: rejected", "accepted": "Others: accepted"}
    return {
        f"{headings[name]}, % of {rate['total']}": format_with_interval(rate["percent"], rate["interval"])
        for name, rate in (metrics["matches"] or {}).items()
        if rate["total"]
    }


def _format_single_row_table(cells: Mapping[str, str]) -> str:
    return format_markdown_table(list(cells), [list(cells.values())], num_label_columns=0)


def _format_confusion_table(confusion: Mapping[str, Mapping[str, int]]) -> str:
    extra_languages = {recognised for row in confusion.values() for recognised in row}.difference(confusion)
    columns = [*confusion, *sorted(extra_languages, key=lambda code: (code == NO_LANGUAGE, code))]
    rows = ([language, *(row.get(recognised, 0) for recognised in columns)] for language, row in confusion.items())
    return format_markdown_table(["Spoken", *(f"As {code}" for code in columns)], rows)
