"""The process that `cli.drift_bot` forks. Importing this does the work that every run repeats."""

import gc
import importlib
import os
import pkgutil
import sys
import tempfile
import time
from pathlib import Path

from genai_prices.data_snapshot import get_snapshot

import drift_bot
from drift_bot.cli.main import main
from drift_bot.impact import rules
from drift_bot.measure import stored
from drift_bot.report import templating

# The rest are scripts, or run inside a project.
_NOT_LIBRARIES = ("__main__", ".probe", ".guard")
# drift-bot imports these only when it first needs them.
_LIBRARIES = """
configparser ctypes dateutil.parser dotenv github inotify_simple jsonschema nodesemver
packaging.requirements regex rich.console rich.progress trustme wcmatch.glob yaml
"""


def _warm_up():
    for module in pkgutil.walk_packages(drift_bot.__path__, "drift_bot."):
        if not any(part in module.name for part in _NOT_LIBRARIES):
            importlib.import_module(module.name)
    for name in _LIBRARIES.split():
        importlib.import_module(name)
    get_snapshot()
    stored._own_code()
    rules._bundled()
    for path in templating.TEMPLATES.glob("*.j2"):
        templating.load_template(path.name)
    gc.freeze()


def run(arguments, cwd, env, stdout, stderr):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    tempfile.tempdir = None
    for stream, path in ((sys.stdout, stdout), (sys.stderr, stderr)):
        with Path(path).open("w") as file:
            os.dup2(file.fileno(), stream.fileno())
    sys.argv = ["drift-bot", *arguments]
    main()


_warm_up()
