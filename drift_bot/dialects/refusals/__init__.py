"""What makes a provider refuse a request. docs/verdicts.md cites a source for each rule."""
