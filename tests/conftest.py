import gc
import os

import dask
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from .reference import blobs

os.environ["MPLBACKEND"] = "Agg"
threadpool_limits(1)  # the matrices here are too small to gain from threads
# The same for libraries that are loaded later, and for child processes.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


def pytest_collection_finish():
    """Spare the garbage collector from walking through every imported library again and again."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def data():
    return blobs()


@pytest.fixture
def one_thread():
    with dask.config.set(scheduler="synchronous"):  # threads only slow so small a graph
        yield
