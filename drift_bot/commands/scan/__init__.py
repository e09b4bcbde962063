"""`drift-bot scan`: plan, fetch, measure and publish."""
