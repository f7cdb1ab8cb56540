import gc

import pytest


@pytest.fixture(autouse=True)
def rare_collections():
    """As eqsat-check sets it, and then back."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    yield
    gc.set_threshold(*usual)
