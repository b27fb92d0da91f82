"""Statistics as pure functions. Nothing is imported here, so that numpy loads only when it is needed."""
