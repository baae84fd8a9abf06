import functools
import gc
import os
import sys
from pathlib import Path

import pytest
from documents import program

from refgames.runtime.device import card_is_present

# These run in processes of their own.
collect_ignore = ["on_pretend_device.py", "pretend_device.py", "on_released.py"]
# Tests run side by side, and their tensors are small.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Where a job does take two threads, one that spins while it waits starves the other.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# Without a card, Triton's interpreter runs the GPU's kernels on CPU tensors.
os.environ.setdefault("TRITON_INTERPRET", "0" if card_is_present() else "1")
# Tests start thousands of processes, which would each compile our source anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False


def pytest_runtest_setup():
    """Imports and earlier tests leave millions of objects, which each step would search for random generators."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("REFGAMES_TEST_DATA"):
        pytest.skip("REFGAMES_TEST_DATA does not name a folder of real photographs and logs")
    return Path(os.environ["REFGAMES_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def _our_code():
    """Functions that read or hash our own source once, however often `forget_code` is called."""
    from refgames.jobs import fingerprint, modules
    from refgames.study import loading

    declare, declare_once = loading._declarations, functools.cache(loading._declarations)

    def declarations(module, name=""):
        study, marked = (declare_once if modules.is_ours(module) else declare)(module, name)
        return study, list(marked)

    return declarations, functools.cache(fingerprint._remembered)


@pytest.fixture
def ours_unchanged(_our_code, monkeypatch):
    """For tests that edit only a user's code."""
    declarations, hashes = _our_code
    monkeypatch.setattr("refgames.study.loading._declarations", declarations)
    monkeypatch.setattr("refgames.jobs.fingerprint._remembered", hashes)


@pytest.fixture
def without_progress(monkeypatch):
    """A report of progress reads the loss, at whichever step the clock picks."""
    monkeypatch.setattr("refgames.runtime.progress._REPORT_EVERY_S", float("inf"))


@pytest.fixture(params=["compiled", "torch"])
def backend(request, monkeypatch):
    """Runs a test with the C kernels, and again as on a machine without a compiler."""
    from refgames.decoding import vocabulary
    from refgames.runtime import compiled
    from refgames.signalling.fast import c_kernels

    if request.param == "torch":
        monkeypatch.setenv("CC", "no-such-compiler")
        monkeypatch.setattr(compiled, "_build", functools.cache(compiled._build.__wrapped__))
    else:
        program("cc")
    for module in (vocabulary, c_kernels):
        assert (compiled._build(module._exercise) is None) == (request.param == "torch")
