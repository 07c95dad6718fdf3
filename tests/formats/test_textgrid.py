import pytest
from praatio import textgrid

from kaldiwrap.errors import InputError
from kaldiwrap.formats.textgrid import read_tiers

INTERVALS = [(1e-05, 1.0, 'he said "2" ! xmin = 3'), (1.5, 2.25, "déjà\nvu")]


def write_textgrid(path, form):
    grid = textgrid.Textgrid()
    grid.addTier(textgrid.PointTier("bell", [(0.5, "ding")], 0, 3))
    grid.addTier(textgrid.IntervalTier("Ana", INTERVALS, 0, 3))
    grid.save(str(path), form, includeBlankSpaces=True)
    return path.read_text(encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
def test_reads_what_praatio_writes(tmp_path, form, encoding):
    content = write_textgrid(tmp_path / "a", form)
    (tmp_path / "a").write_text(content, encoding=encoding, newline="\r\n")
    [tier] = read_tiers(tmp_path / "a")
    assert (tier.name, [interval[:3] for interval in tier.intervals]) == ("Ana", INTERVALS)
    assert "déjà" in content.split("\n")[tier.intervals[1].line - 1]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-60], "truncated"),
        (lambda content: content.replace("size = 5", "size = 4"), "more intervals"),
        (lambda content: "hello", "not a TextGrid"),
    ],
)
def test_damage(tmp_path, damage, message):
    (tmp_path / "a").write_text(damage(write_textgrid(tmp_path / "a", "long_textgrid")), encoding="utf-8")
    with pytest.raises(InputError, match=message):
        read_tiers(tmp_path / "a")
