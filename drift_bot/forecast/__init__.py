"""`forecast`: what an upgrade would do, before anyone proposes it."""
