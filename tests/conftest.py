import os

import pytest
from hypothesis import settings

from .reference import blobs

os.environ["MPLBACKEND"] = "Agg"
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    return blobs()
