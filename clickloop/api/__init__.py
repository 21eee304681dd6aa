"""HTTP routes and the choice of items."""
