"""Measuring a change to one target. Start reading at `drift_bot/check.py`.

A change has two sides, base and head. Each side of a target goes from a `Plan` through `Installed`
to an `Observation`. One run can show several agents or servers. Each has a label and an entry of
its own in the report, and the target's own label is "".

From the files alone:
    workbench     a `Plan`, and the scratch space and caches that plans are installed in
    plans         which targets there are, and the plan for each side of each
    change        what the changed files touch: dependencies, source or nothing
    versions      the versions that any file or command names
    unmeasured    the report's entries for what is not run

Running:
    runs          which runs to make of base and head, and what to try when base does not run
    observation   one side, through `install`; `stored` is the cache
    rendered      one side alone, for `render` and `pin`

Judging, from the observations. `target` takes these steps in turn:
    difference    how the sides differ: in their packages, their files and what they sent
    cause         dependencies or source; `culprits` names the packages. Both run `mixes`
    entries       the report's entries, with their prices
    evidence      why two sides that look alike may prove nothing
"""
