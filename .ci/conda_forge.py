# /// script
# dependencies = ["py-rattler==0.28.0"]
# ///
"""Install conda-forge packages with no conda, which GitHub's runners lack: FOLDER PACKAGE..."""

import asyncio
import os
import sys

import rattler


async def install(folder: str, *packages: str) -> None:
    system = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=system)
    await rattler.install(records, folder, show_progress=False)


asyncio.run(install(*sys.argv[1:]))
os._exit(0)  # rattler's threads can crash the interpreter while it shuts down
