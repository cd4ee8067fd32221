import shutil
import signal
from contextlib import closing

import pytest
from hypothesis import settings as hypothesis

from placement import process
from placement.sandbox.cluster import Sandbox
from placement.services.base import access
from placement.services.mirroring import clusters
from tests.support.accounts import Account, rules_of
from tests.support.product import Product
from tests.support.proxy import Proxy
from tests.support.services import Services
from tests.support.world import World

hypothesis.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.load_profile("seeded")
# As in every process of the product.
process.set_up()
# A shell's background jobs ignore Ctrl-C, and so would every command that a test then interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)

DELAY = 0.1
# These start a control plane, a browser, a database server or processes of the product.
_SLOW_FIXTURES = {"sandbox", "services", "product", "programs", "installed"}
_SLOW_FOLDERS = {"benchmarks", "browser", "differential", "production", "sandbox"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if _SLOW_FIXTURES.intersection(item.fixturenames) or item.path.parent.name in _SLOW_FOLDERS:
            item.add_marker("real_parts")


@pytest.fixture(scope="session")
def sandbox():
    with Sandbox(start_delay=DELAY, stop_delay=DELAY) as running:
        yield running


@pytest.fixture(scope="session")
def account(sandbox):
    """The product reaches the sandbox with the chart's read-write role, and no more."""
    return Account(sandbox, rules_of("read-write"))


@pytest.fixture
def world(sandbox):
    own = World(sandbox)
    yield own
    sandbox.stand_ins.start_delay = sandbox.stand_ins.stop_delay = DELAY
    own.clear()


@pytest.fixture
def admin():
    return access.trusted("tester")


@pytest.fixture
def cluster(transactional_db, world, account, admin):
    """The sandbox, registered in this process's database."""
    return clusters.add(admin, "test", str(account.kubeconfig))


@pytest.fixture
def product():
    installed = Product()
    yield installed
    installed.close()


@pytest.fixture(scope="session")
def services():
    running = Services()
    yield running
    running.close()


@pytest.fixture
def production(services, product):
    """The product on PostgreSQL and Redis, both empty."""
    product.env |= services.environment()
    return product


@pytest.fixture(scope="session")
def registered(account):
    """Never served, only copied, which spares each test a migration and three commands."""
    with closing(Product()) as original:
        original.run("cluster", "add", "test", "--kubeconfig", account.kubeconfig)
        original.run("cluster", "set", "test", "--poll-seconds", "1")
        original.token = original.run("token", "create", "tester").stdout.strip()
        yield original


@pytest.fixture
def zonewise(product, world, registered):
    """The product as separate processes, with the sandbox registered and polled every second."""
    shutil.copytree(registered.home, product.home)
    product.token = registered.token
    return product


@pytest.fixture
def proxy(world, account):
    between = Proxy(world.sandbox.control_plane, account.token)
    yield between
    between.close()


@pytest.fixture
def proxied(transactional_db, proxy, admin):
    """The sandbox, registered behind the proxy."""
    return clusters.add(admin, "proxied", str(proxy.kubeconfig))
