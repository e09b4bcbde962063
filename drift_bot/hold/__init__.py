"""`hold`: keep an update's culprits back, and take the rest of it."""
