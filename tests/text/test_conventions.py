import pytest

from kaldiwrap.errors import InputError
from kaldiwrap.text.language_packs import use_packs
from kaldiwrap.text.normalize import normalize


@pytest.fixture
def normalize_with_pack(tmp_path):
    def normalize_text(code, conventions, text):
        (tmp_path / code).mkdir()
        (tmp_path / code / "pack.toml").touch()
        if conventions is not None:
            (tmp_path / code / "text.toml").write_text(conventions, encoding="utf-8")
        with use_packs([tmp_path]):
            return " ".join(word.spelling for word in normalize(text, code))

    return normalize_text


def test_a_new_language_needs_only_data(normalize_with_pack):
    conventions = '[titles]\n"sr." = "senhor"\n[numbers]\nnum2words = "pt"\nmarks = { "," = "vírgula" }'
    assert normalize_with_pack("pt", conventions, "Sr. Luz, 22 e 1,5") == "senhor luz vinte e dois e um vírgula cinco"


def test_numbers_can_be_listed(normalize_with_pack):
    assert normalize_with_pack("mi", '[numbers.words]\n1 = "tahi"\n2 = "rua"', "1, 2, 35") == "tahi rua 35"


def test_the_file_is_optional(normalize_with_pack):
    assert normalize_with_pack("mi", None, "Kia ora, 2!") == "kia ora 2"


def test_a_variant_lists_only_what_differs(normalize_with_pack):
    assert normalize_with_pack("en-GB", '[symbols]\n"#" = "hash"', "* or # or 2") == "star or hash or two"


@pytest.mark.parametrize(
    ("conventions", "message"),
    [
        ("[numbers\n", "not valid TOML.*line 1"),
        ("[number]", "no setting number; did you mean numbers"),
        ("[numbers]\nminus = 1", "numbers.minus must be text"),
        ('[numbers]\nnum2words = "xx"', "numbers.num2words must be one of"),
        ('[numbers.changes]\n"(" = ""', "numbers.changes has a bad regular expression"),
        ('[times]\nwhole = "{hours}"', "times.whole may use only"),
        ('[units]\nkm = ["x"]', "units.km must have 2 entries"),
        ('[units]\nkm = "x"', "units.km must be a list"),
        ('[units]\nkm = ["x", ""]', "units.km has an empty entry"),
        ('[numbers.changes]\n" " = "x"', "numbers.changes has an empty key"),
        ('[dates]\nmonths = [["x"]]', "dates.months must have 12"),
        ('[titles]\ne.g = "x"', "titles.e must be text.*in quotes"),
    ],
)
def test_errors_name_the_file_and_key(normalize_with_pack, conventions, message):
    with pytest.raises(InputError, match=f"text.toml: .*{message}"):
        normalize_with_pack("mi", conventions, "kia ora")
