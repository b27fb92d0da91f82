"""Text as a string literal, in the spelling that ClickHouse and HogQL share."""


def quoted(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("\0", "\\0") + "'"
