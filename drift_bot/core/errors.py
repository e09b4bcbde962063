"""The three ways in which a run fails on purpose."""


class DriftBotError(Exception):
    """A failure with a message for the user. `output` is what a child process printed."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.output = output


class InputError(DriftBotError):
    """Bad usage, config or input file: exit code 2."""


class Undetermined(DriftBotError):
    """Nothing could be learnt (a time-out, an outage, a full disk): `error`, exit code 3."""


class Broken(DriftBotError):
    """The tree itself does not install, build or start."""
