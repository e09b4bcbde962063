import gc
import os

import pytest

pytest_plugins = ["tests.support.reuse", "tests.support.sdks"]

# Nothing under test may phone home, or download an interpreter.
os.environ.update(
    UV_PYTHON_DOWNLOADS="never",
    AWS_EC2_METADATA_DISABLED="true",
    NPM_CONFIG_UPDATE_NOTIFIER="false",
    DO_NOT_TRACK="1",
)
# Tests start drift-bot hundreds of times, and it should be compiled once.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# The suite also runs inside Actions, whose own event and token are not the tests' business.
for name in [name for name in os.environ if name.startswith("GITHUB_")]:
    del os.environ[name]
# Collecting tests makes many objects and little garbage.
gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def certificates_only_for_registries(request, monkeypatch):
    """uv and Node take a tenth of a second to read them, on every start."""
    if not request.node.get_closest_marker("registry"):
        for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"):
            monkeypatch.delenv(name, raising=False)


def pytest_collection_finish():
    """What has been imported stays to the end, so the garbage collector need not look at it."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since tests often wait for a download or a child."""
    cores = yield
    return cores + 1
