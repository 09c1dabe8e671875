"""What the Retrain button does: it trains on a project's labels, and tests the result."""
