"""One target on both sides of a change. Start reading at `target.TargetChecker.check`.

A side goes from a `Plan` (what to install) through `Installed` (a tree that can run) to an
`Observation` (what was installed, read and sent). Everything after that works on observations.
"""
