"""People's labels, and how well an evaluator agrees with them."""
