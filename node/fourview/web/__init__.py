"""Pages, health and metrics."""
