"""The built-in functions. Importing a module here registers its functions."""

from assay.hog.library import (  # noqa: F401
    arrays,
    basics,
    dates,
    encoding,
    json,
    matching,
    numbers,
    text,
)
from assay.hog.library.registry import BUILTINS, Builtin

__all__ = ["BUILTINS", "Builtin"]
