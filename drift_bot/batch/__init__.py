"""`drift-bot batch`: measuring the queued pull requests as one, and releasing them."""
