"""State quality tables: by phone and language, and the most confusable states."""

from collections import defaultdict
from collections.abc import Sequence

from kaldiwrap.recipe.inspection import PdfReport
from kaldiwrap.scoring.tables import format_markdown_table

MIN_STATE_FRAMES = 20  # With fewer frames, one misaligned word can explain a low quality.


def format_quality_tables(states: Sequence[PdfReport], max_rows: int) -> str:
    """Format `states`, which are sorted worst first, as Markdown. Qualities are percentages."""
    languages = sorted({code for state in states for code in state.frames})
    by_phone: dict[str, list[PdfReport]] = defaultdict(list)
    for state in states:
        by_phone[state.phone].append(state)
    phones = [item for item in by_phone.items() if _count_frames(item[1], languages) >= MIN_STATE_FRAMES]
    phones.sort(key=lambda item: _compute_quality(item[1], languages))

    def format_cells(group: Sequence[PdfReport]) -> list[object]:
        columns = [languages, *([code] for code in languages if len(languages) > 1)]
        qualities = (
            f"{_compute_quality(group, codes):.1f}" if _count_frames(group, codes) else "" for codes in columns
        )
        return [sum(state.gaussians for state in group), _count_frames(group, languages), *qualities]

    header = ["Gaussians", "Frames", "Quality, %", *(languages if len(languages) > 1 else [])]
    phone_rows = [[phone, len(group), *format_cells(group)] for phone, group in [*phones[:max_rows], ("all", states)]]
    state_rows = [
        [state.pdf, state.phone, state.rival or "", *format_cells([state])]
        for state in states
        if _count_frames([state], languages) >= MIN_STATE_FRAMES
    ]
    phone_table = format_markdown_table(["Phone", "States", *header], phone_rows)
    state_header = ["State", "Phone", "Confused with", *header]
    return f"{phone_table}\n\n{format_markdown_table(state_header, state_rows[:max_rows], num_label_columns=3)}"


def _count_frames(states: Sequence[PdfReport], languages: Sequence[str]) -> int:
    return sum(state.frames.get(code, 0) for state in states for code in languages)


def _compute_quality(states: Sequence[PdfReport], languages: Sequence[str]) -> float:
    hits = sum(state.hits.get(code, 0) for state in states for code in languages)
    return 100 * hits / _count_frames(states, languages)
