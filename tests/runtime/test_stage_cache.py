import dataclasses
import logging

import pytest

from kaldiwrap.errors import InputError
from kaldiwrap.runtime.stage_cache import define_stage, open_workspace


@pytest.fixture
def uppercase_stage():
    @define_stage(version=1)
    def write_output(directory, source, times):
        write_output.calls += 1
        (directory / "out").write_text(source.read_text().upper() * times)

    write_output.calls = 0
    return write_output


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in").write_text("a")
    return tmp_path / "in"


def test_stage_reruns_for_new_content_options_or_version_and_logs_the_reason(tmp_path, uppercase_stage, source, caplog):
    def run_and_count(times=1):
        with open_workspace(tmp_path / "work") as workspace:
            return (
                workspace.run_stage("uppercase", uppercase_stage, source=source, times=times) / "out"
            ).read_text(), uppercase_stage.calls

    caplog.set_level(logging.INFO, "kaldiwrap")
    assert run_and_count() == run_and_count() == ("A", 1)
    source.write_text("a")
    assert run_and_count() == ("A", 1)
    source.write_text("b")
    assert run_and_count() == ("B", 2)
    assert "for a change in source" in caplog.text
    assert run_and_count(times=2) == ("BB", 3)
    uppercase_stage.stage_version = 2
    assert run_and_count(times=2) == ("BB", 4)


def test_failed_stage_restarts_in_an_empty_directory(tmp_path):
    @define_stage(version=1)
    def write_output(directory):
        assert not any(directory.iterdir())
        (directory / "partial").touch()
        outcomes.pop()()

    outcomes = [lambda: None, lambda: 1 / 0]
    with open_workspace(tmp_path / "work") as workspace:
        with pytest.raises(ZeroDivisionError):
            workspace.run_stage("stage", write_output)
        workspace.run_stage("stage", write_output)
    assert not outcomes


def test_branches_share_equal_stages(tmp_path, uppercase_stage, source):
    with open_workspace(tmp_path / "work") as workspace:
        a, b, c = (
            dataclasses.replace(workspace, branch=name).run_stage(
                "uppercase", uppercase_stage, source=source, times=times
            )
            for name, times in {"a": 1, "b": 1, "c": 2}.items()
        )
    assert a == b != c
    assert uppercase_stage.calls == 2


def test_user_directory_is_rejected_unmodified(tmp_path, source):
    with pytest.raises(InputError, match="did not make"), open_workspace(tmp_path):
        pass
    assert list(tmp_path.iterdir()) == [source]


def test_a_second_run_is_rejected(tmp_path):
    with open_workspace(tmp_path), pytest.raises(InputError, match="another"), open_workspace(tmp_path):
        pass
