import os
from pathlib import Path

import pytest

pytest_plugins = ["pytester"]
# JAX reads these when it is imported.
os.environ |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "8"}


@pytest.fixture(autouse=True)
def no_cache(monkeypatch):
    """Tests neither read nor fill the user's cache."""
    monkeypatch.setenv("IRC_CACHE_DIR", "")


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).parents[2]
