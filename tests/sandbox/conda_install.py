"""Install conda-forge packages with no conda present: conda_install.py PREFIX CACHE SPEC...

A script of its own, so that rattler's threads never live in the process of the tests.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(prefix: str, cache: str, *specs: str) -> None:
    mirror = os.environ.get("CONDA_CHANNEL_ALIAS")
    channel = f"{mirror.rstrip('/')}/conda-forge" if mirror else "conda-forge"
    records = await rattler.solve(
        [channel], specs, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, cache_dir=Path(cache), show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(*sys.argv[1:]))
