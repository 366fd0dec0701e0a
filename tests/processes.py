"""What another process does to a problem, without the wait for one."""

import pickle
from contextlib import contextmanager

from cvxpy.lin_ops.lin_utils import ID_COUNTER


@contextmanager
def arrived(build):
    """Yield an unpickled copy of what `build` returns, while CVXPY hands out its ids again."""
    first = ID_COUNTER.count
    sent, last = pickle.dumps(build()), ID_COUNTER.count
    ID_COUNTER.count = first
    try:
        yield pickle.loads(sent)
    finally:
        ID_COUNTER.count = max(ID_COUNTER.count, last)
