import pytest

from kaldiwrap.errors import InputError
from kaldiwrap.text.language_packs import (
    BUILT_IN_PACKS_DIRECTORY,
    canonicalize_language_code,
    find_pack_directory,
    find_pack_file,
    list_pack_languages,
    use_packs,
)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        *(("EN", "en"), ("en_US", "en"), ("sv-SE", "sv"), ("English", "en"), ("deu", "de"), ("Español", "es")),
        *(("es_es", "es-ES"), ("es-MX", "es"), ("pt-BR", "pt-BR"), ("und", "und")),
    ],
)
def test_codes(text, code):
    assert canonicalize_language_code(text) == code


@pytest.mark.parametrize("code", ["", "..", "../en", "/etc", "en@x", "e n", "en\\x", "x" * 300])
def test_invalid_code_is_rejected(code):
    with pytest.raises(InputError, match="not a language code"):
        canonicalize_language_code(code)


def test_a_variant_falls_back_on_its_base():
    assert find_pack_directory("es-ES") == BUILT_IN_PACKS_DIRECTORY / "es-ES"
    assert find_pack_file("es-ES", "rules.txt") == BUILT_IN_PACKS_DIRECTORY / "es" / "rules.txt"
    assert find_pack_directory("cy") is None


def test_user_packs_take_precedence_within_the_context(tmp_path):
    for code in ("cy", "es"):
        (tmp_path / code).mkdir()
        (tmp_path / code / "rules.txt").touch()
    with use_packs([tmp_path]):
        assert canonicalize_language_code("cy_GB") == "cy"
        assert find_pack_file("es", "rules.txt") == tmp_path / "es" / "rules.txt"
        assert find_pack_file("es", "pack.toml") == BUILT_IN_PACKS_DIRECTORY / "es" / "pack.toml"
    assert "cy" not in list_pack_languages()


def test_the_environment_may_name_a_pack_itself(tmp_path, monkeypatch):
    (tmp_path / "cy").mkdir()
    (tmp_path / "cy" / "pack.toml").write_text('name = "Welsh"')
    monkeypatch.setenv("KALDIWRAP_LANGUAGES", str(tmp_path / "cy"))
    assert find_pack_directory("welsh") == tmp_path / "cy"
