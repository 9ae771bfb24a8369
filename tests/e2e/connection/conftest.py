from tests.kube.conftest import client, proxy, quick_retries

__all__ = ["client", "proxy", "quick_retries"]
