import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """Threads only slow the fit's small matrices."""
    with threadpool_limits(1):
        yield
