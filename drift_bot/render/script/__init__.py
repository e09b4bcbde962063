"""The stand-in's side of a conversation: what it answers, and what is kept of the requests."""
