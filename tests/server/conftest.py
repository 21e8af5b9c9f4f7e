import pytest

from browsers import chromium, visiting
from servers import publish, serving, trained


@pytest.fixture
def store(tmp_path):
    """A store whose model `default` has one version."""
    publish(tmp_path / "store", trained())
    return tmp_path / "store"


@pytest.fixture
def client(store):
    with serving(store) as client:
        yield client


@pytest.fixture(scope="session")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visitor(browser, client):
    with visiting(browser, client.url) as visitor:
        yield visitor
