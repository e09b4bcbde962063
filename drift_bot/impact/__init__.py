"""What a change costs: the cache's minutes and the conversations' weeks."""
