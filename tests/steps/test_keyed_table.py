from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kaldiwrap.errors import InputError
from kaldiwrap.formats import keyed_table
from kaldiwrap.formats.keyed_table import ExpectedKeys, LazyTable, read_keyed_table, read_numbered_table

KEYS = st.text("ab-é", min_size=1, max_size=3)


@settings(derandomize=True, max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(KEYS, st.text("ab \t\xa0", max_size=5), min_size=1), st.sets(KEYS), st.booleans())
def test_lazy_table_equals_the_parsed_table(monkeypatch, rows, selected_keys, has_final_newline):
    monkeypatch.setattr(keyed_table, "_CHUNK_CHARACTERS", 8)
    path = Path("text")
    path.write_text("\n".join(f"{key} {rows[key]}" for key in sorted(rows)) + "\n" * has_final_newline, "utf-8")
    table, expected = read_keyed_table(path, expected_keys=ExpectedKeys(rows)), {key: rows[key].strip() for key in rows}
    assert isinstance(table, LazyTable) and dict(table) == expected == read_keyed_table(path)
    assert list(table.filter_keys(selected_keys).items()) == [
        (key, expected[key]) for key in sorted(selected_keys & rows.keys())
    ]


@pytest.mark.parametrize("text", ["a 1\n", "a 1\nbb 2\n", "b 2\na 1\n", "a\t1\nb\n", "a 1\n\n", "a 1\nb 2\nc 3\n"])
def test_unexpected_keys_fall_back_to_parsing(text):
    Path("text").write_text(text)
    assert read_keyed_table(Path("text"), expected_keys=ExpectedKeys("ab")) == read_keyed_table(Path("text"))


def test_numbered_table_has_first_line_numbers_in_file_order(monkeypatch):
    monkeypatch.setattr(keyed_table, "_CHUNK_CHARACTERS", 2)
    path = Path("text")
    path.write_text("b e\u0301\n\n \n a\nb é\nc 1  2 \n", "utf-8")
    assert list(read_numbered_table(path).items()) == [("b", ("é", 1)), ("a", ("", 4)), ("c", ("1  2", 6))]
    path.write_text("\na 1\n\na 2\n")
    with pytest.raises(InputError, match="text:4: 'a' is on line 2 with another value"):
        read_numbered_table(path)
