import re
from pathlib import Path

TESTS = Path(__file__).parents[1]


def test_the_readme_names_only_tests_that_exist():
    named = re.findall(r"`(\w+/test_\w+\.py)(?:::(\w+))?`", (TESTS / "README.md").read_text(encoding="utf-8"))
    assert named
    for file, test in named:
        assert f"def {test or 'test_'}" in (TESTS / file).read_text(encoding="utf-8"), (file, test)
