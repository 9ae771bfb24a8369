import pytest

from tests.sandbox import tools


@pytest.fixture(scope="session")
def kubectl():
    """The real kubectl, for commands that need no cluster."""
    return tools.tool("kubectl")
