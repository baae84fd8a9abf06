import os
from pathlib import Path

import pytest

# Tests run side by side, and their tensors are small.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("REFGAMES_TEST_DATA"):
        pytest.skip("REFGAMES_TEST_DATA does not name a folder of real photographs and logs")
    return Path(os.environ["REFGAMES_TEST_DATA"]).resolve()
