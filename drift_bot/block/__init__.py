"""What every layer speaks of: JSON values, tools, requests and findings. Pure functions only.

All that these four modules define is imported from here. The others are imported by their own
names, since not every command needs them.
"""

# ruff: noqa: F403

from drift_bot.block.encoding import *
from drift_bot.block.finding import *
from drift_bot.block.model import *
from drift_bot.block.text import *
