"""The fixtures that every test may use. docs/testing.md shows them at work."""

import contextlib
import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.sandbox import netns, oldwebhook, tools
from tests.sandbox.cluster import Sandbox
from tests.sandbox.commands import Secaudit
from tests.sandbox.webhooks import Webhooks

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def pytest_configure():
    # A background job ignores SIGINT, and so would every process that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("netns") or "old_webhook" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    with _skipping_without_tools():
        if item.get_closest_marker("netns") and not netns.inside():
            raise tools.Unavailable("run it with: python -m tests.sandbox.netns pytest -m netns")
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with _skipping_without_tools():
        return (yield)


@contextlib.contextmanager
def _skipping_without_tools():
    """Skip a test whose tool is missing. In CI, fail it, because a skip would hide a gap."""
    try:
        yield
    except tools.Unavailable as error:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session", autouse=True)
def _isolated_home(tmp_path_factory):
    """No test can find the user's own kubeconfig, in-cluster account or proxy."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.upper().endswith("_PROXY") or name.startswith(("KUBE", "XDG_")):
                patch.delenv(name)
        for name in ("NO_COLOR", "FORCE_COLOR", "COLUMNS"):
            patch.delenv(name, raising=False)
        patch.setenv("HOME", str(home))
        patch.setenv("KUBECONFIG", str(home / "no-kubeconfig"))
        patch.setenv("SANDBOX_CACHE", str(tools.CACHE))
        yield


@pytest.fixture(scope="session")
def cluster():
    """The control plane that tests share. Leave nothing on it that acts beyond your namespace."""
    with Sandbox(mutating_policies=True) as sandbox:
        yield sandbox


@pytest.fixture
def new_cluster():
    """Start control planes of the test's own; takes Sandbox's arguments."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Sandbox(*arguments, **options))


@pytest.fixture
def namespace(cluster):
    return cluster.make_namespace()


@pytest.fixture
def webhooks(cluster, namespace):
    with Webhooks(cluster, namespace) as registry:
        yield registry


@pytest.fixture
def old_webhook(webhooks):
    """Register a Go webhook built on k8s.io/api v0.29; takes webhooks.mutating's options."""
    with contextlib.ExitStack() as stack:

        def register(name="old.example.com", *, service=False, **options):
            address = netns.address() if service else "127.0.0.1"
            port = stack.enter_context(oldwebhook.serving(address, *webhooks.certificate))
            client_config = webhooks.client_config(port, service=service)
            return webhooks.mutating(name, clientConfig=client_config, **options)

        yield register


@pytest.fixture
def secaudit(request):
    """The CLI: on the shared cluster if the test uses that, and else with no kubeconfig."""
    if "cluster" not in request.fixturenames:
        return Secaudit()
    sandbox = request.getfixturevalue("cluster")
    return Secaudit(sandbox.kubeconfig, sandbox.bin)


@pytest.fixture(scope="session")
def shared_data():
    """Third-party manifests and policies, which are kept beside the checkout."""
    if not SHARED_DATA.is_dir():
        # A clone does not include them, so this skips in CI too.
        pytest.skip(f"It needs the third-party files in {SHARED_DATA}, and that folder is absent.")
    return SHARED_DATA
