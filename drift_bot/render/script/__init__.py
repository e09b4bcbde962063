"""What the stand-in says to a program, so that it shows every agent and every kind of turn.

`calls` and `answers` make up the model's words, `plan` chooses among them, and `play` holds one
run's conversations. `sources.capture` runs the program until the plan has nothing left to try.
"""
