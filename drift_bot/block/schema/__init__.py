"""What a JSON Schema means, and how two of them differ.

To read it from the top, start at `changes.schema_changes`. From the bottom:

- `keywords` and `document` load a schema of any draft into one graph.
- `evaluate` says whether a schema accepts a value, and `patterns` reads its regular expressions.
- `shape` splits a schema into listed values and cases, however its unions were spelled.
- `inclusion` proves that one schema accepts all that another does.
- Where that fails, `examples` looks for a call that shows the loss.
- `changes` walks two schemas in step, and `place` and `annotations` word what it finds.
"""
