from contextlib import ExitStack
from functools import cache

import psycopg
import pytest
from support import ENGINES, shop


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A stored preview is claimed in the ledger under the home folder."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.delenv("SANDAL_KEY", raising=False)
    return folder


@pytest.fixture(params=ENGINES)
def dialect(request):
    return request.param


@pytest.fixture(scope="session")
def shared():
    """The URL of a dialect's shop, which must stay unchanged."""
    with ExitStack() as stack:
        yield cache(lambda dialect: stack.enter_context(shop(dialect)))


@pytest.fixture
def fresh():
    """The URL of a new shop."""
    with ExitStack() as stack:
        yield lambda dialect: stack.enter_context(shop(dialect))


@pytest.fixture
def locked(shared):
    """Makes a read of `products` wait, and gives a function that counts the waiting queries."""
    with psycopg.connect(shared("postgres")) as holder:
        holder.execute("LOCK products")
        waiting = (
            "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'products'::regclass"
            " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        )
        yield lambda: holder.execute(waiting).fetchone()[0]
