"""One target on both sides of a change. Start reading at `drift_bot/check.py`.

From the files alone:
    plans         which targets there are, and how to install each side of each
    change        what the changed files touch: dependencies, source or nothing
    versions      the versions that any file or command names
    unmeasured    the report's entries for what is not run

Running. A side goes from a `Plan` through `Installed` to an `Observation`:
    sides         both sides, with no more runs than the answer needs
    failed_base   what to try when base does not run
    observation   one side, through `install`; `stored` is the cache
    rendered      one side alone, for `render` and `pin`

Judging, from the observations. `target` takes these steps in turn:
    difference    how the two sides differ
    cause         dependencies or source; `culprits` names the packages. Both run `mixes`
    entries       the report's entries, with their prices
    evidence      why two sides that look alike may prove nothing
"""
