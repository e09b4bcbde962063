"""`drift-bot publish`: from an untrusted report to the gate, a comment, labels and a summary."""
