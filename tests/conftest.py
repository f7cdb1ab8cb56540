import os
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_configure(config):
    """The tests share one cache of compiled rules, apart from the user's."""
    os.environ["XDG_CACHE_HOME"] = str(config.rootpath / ".pytest_cache")


@pytest.fixture(scope="session")
def shared():
    """The folder of public test files and models that may lie beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("the folder of public test files, ../shared, is absent")
    return SHARED


@pytest.fixture
def rule_file(tmp_path):
    """Saves rules in a new file, and returns its path."""

    def save(text, name="rules.egg"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save
