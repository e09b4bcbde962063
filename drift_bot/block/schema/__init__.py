"""What a JSON Schema means, and how two of them differ.

To read it from the top, start at `changes.schema_changes`. From the bottom:

- `keywords` and `document` load a schema of any draft into one graph.
- `evaluate` says whether a schema accepts a value.
- `shape` splits a schema into listed values and cases, however its unions were spelled.
- `inclusion` proves that one schema accepts all that another does.
- Where that fails, `examples`, `witness` and `confirm` look for a call that shows the loss.
"""
