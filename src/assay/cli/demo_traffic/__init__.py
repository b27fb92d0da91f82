"""What `assay demo` shows: the made-up traffic of a shop's support bot and order agent, and its evaluations."""
