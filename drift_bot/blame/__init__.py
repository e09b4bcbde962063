"""The search for the packages behind a drift. Pure functions only."""
