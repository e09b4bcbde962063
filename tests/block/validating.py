"""drift-bot's own answer to whether a tool accepts a call."""

from drift_bot.block.schema.document import Document
from drift_bot.block.schema.evaluate import Evaluator
from drift_bot.block.schema.values import CannotTell
from drift_bot.dialects import parse_block


def failure(tool, arguments):
    """The keyword that rejects them and the place of its schema, or None."""
    found = Evaluator().first_failure(Document(tool).root, arguments)
    return found and (found[0], found[1].pointer)


def accepts(tool, arguments):
    """None if that cannot be told."""
    try:
        return failure(tool, arguments) is None
    except CannotTell:
        return None


def parsed(item):
    return parse_block([item]).tools[0]
