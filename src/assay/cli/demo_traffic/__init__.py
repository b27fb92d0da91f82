"""What `assay demo` shows: made-up traffic of a shop's support bot and order agent, and its evaluations."""
