"""Using a model: predictions and their metrics."""
