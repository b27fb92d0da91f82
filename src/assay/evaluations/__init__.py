"""An evaluation's configuration, versions, conditions and passing rule."""
