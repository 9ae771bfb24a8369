"""Install conda-forge packages with no conda present.

A script of its own, so that rattler's threads never live in the process of the tests.
"""

import argparse
import asyncio
import os
from pathlib import Path

import rattler


async def install(prefix: Path, cache: Path, specs: list[str], recorded_prefix: str | None) -> None:
    mirror = os.environ.get("CONDA_CHANNEL_ALIAS")
    channel = f"{mirror.rstrip('/')}/conda-forge" if mirror else "conda-forge"
    records = await rattler.solve(
        [channel], specs, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(
        records,
        prefix,
        cache_dir=cache,
        show_progress=False,
        alternative_target_prefix=recorded_prefix,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("specs", nargs="+")
    parser.add_argument("--recorded-prefix", help="the prefix to write into the installed files")
    asyncio.run(install(**vars(parser.parse_args())))
    # rattler's threads can crash an interpreter that is shutting down, after the work is done.
    os._exit(0)
