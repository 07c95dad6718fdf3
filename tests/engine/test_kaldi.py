import os

from kaldiwrap.engine.kaldi import get_program_path


def build_environment(**changes):
    return {name: value for name, value in os.environ.items() if name != "KALDI_ROOT"} | changes


def test_doctor_passes(kaldiwrap):
    assert [line.split()[0] for line in kaldiwrap("doctor").stdout.splitlines()] == ["ok"] * 6


def test_a_kaldi_root_without_programs_is_reported(kaldiwrap, tmp_path):
    result = kaldiwrap("doctor", check=False, env=build_environment(KALDI_ROOT=str(tmp_path)))
    assert result.returncode == 1
    assert f"KALDI_ROOT is {tmp_path}, which has no built gmm-est" in result.stdout


def test_a_built_checkout_is_used_and_its_missing_programs_are_listed(kaldiwrap, tmp_path):
    (tmp_path / "src/gmmbin").mkdir(parents=True)
    (tmp_path / "src/gmmbin/gmm-est").symlink_to(get_program_path("gmm-est"))
    env = build_environment(KALDI_ROOT=str(tmp_path), PATH="", KALDIWRAP_CACHE=str(tmp_path / "cache"))
    report = kaldiwrap("doctor", check=False, env=env).stdout
    assert "Kaldi: from KALDI_ROOT" in report
    assert "PROBLEM Programs: missing acc-tree-stats" in report


def test_installing_can_be_forbidden(kaldiwrap, tmp_path):
    env = build_environment(PATH="", KALDIWRAP_CACHE=str(tmp_path), KALDIWRAP_NO_INSTALL="1")
    assert "KALDIWRAP_NO_INSTALL forbids" in kaldiwrap("doctor", check=False, env=env).stdout
    assert not list(tmp_path.rglob("gmm-est"))
