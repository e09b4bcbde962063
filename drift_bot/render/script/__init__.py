"""What the stand-in says to a program, so that it shows every agent and every kind of turn.

- `calls` and `values` make up what the model could say, and `plan` chooses among that.
- `play` holds the conversations of one run, telling the agents apart by `identity`.
- `watch` types for the user, and decides when a run is over.
- `record` turns the requests into blocks, and `gaps` says what they leave out.

`sources.capture` runs the program until the plan has nothing left to try.
"""
