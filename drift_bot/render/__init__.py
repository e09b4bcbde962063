"""Running an installed tree to see what it sends a model. To "render" a target is to do that once.

`sampling` is the way in: it decides how many renders a side needs. `program` makes each, by
giving a `Program` to the target's module in `sources`. `stability` and `pairing` then compare
renders with one another, and `rendering` holds the types of the results.

A render has one run of the program or several. Each `Run` has a sandbox, and a `StandIn` that takes
the place of every model provider.
"""
