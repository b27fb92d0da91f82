"""The built-in functions. Importing a module here registers its functions."""

from assay.hog.library import arrays, basics, dates, encoding, json, matching, numbers, schema, text
from assay.hog.library.registry import BUILTINS, Builtin

SECTIONS = {
    "Text": text,
    "Patterns": matching,
    "JSON": json,
    "JSON Schema": schema,
    "Arrays and objects": arrays,
    "Numbers": numbers,
    "Types, null, logic and errors": basics,
    "Dates": dates,
    "Encodings and hashes": encoding,
}
"""The headings under which the manual lists each module's functions."""

__all__ = ["BUILTINS", "SECTIONS", "Builtin"]
