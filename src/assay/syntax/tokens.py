"""Text to tokens. Keywords are ordinary names here, because most of them can also name a field."""

import re
from enum import Enum, auto
from typing import NamedTuple

from assay.syntax.errors import ParseError

MAX_SOURCE_LENGTH = 100_000


class TokenKind(Enum):
    NAME = auto()
    QUOTED_NAME = auto()
    NUMBER = auto()
    STRING = auto()
    SYMBOL = auto()
    END = auto()


class Token(NamedTuple):
    """An f-string is the symbol `f'`, then strings and `{` expression `}` holes, then the symbol `'`."""

    kind: TokenKind
    text: str
    """As written, but for strings and quoted names, which lose their quotes and escapes."""
    key: str
    """What the grammar matches on: a symbol, or a bare name in lower case. Empty for other kinds."""
    at: int
    end: int


_SURROGATE = re.compile("[\ud800-\udfff]")
_GAP = re.compile(r"(?:[\s\ufeff]++|(?://|--|#)[^\n]*+|/\*.*?\*/)*+", re.DOTALL)
_TOKEN = re.compile(
    r"""(?P<NUMBER> 0[xX][0-9a-fA-F]+ | 0[bB][01]+ | (?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)? )
      | (?P<SYMBOL> [fF]' | =~\* | !~\* | ~\* | =~ | !~ | == | != | <> | <= | >= | := | :: | -> | \|\| | \?\?
                  | \?\. | /(?!\*) | [-+*%=<>~?:;,.()\[\]{}] )
      | (?P<NAME> [A-Za-z_$][A-Za-z0-9_$]* )
      | (?P<STRING> '(?:[^'\\]++|\\.|'')*+' )
      | (?P<QUOTED_NAME> "(?:[^"\\]++|\\.|"")*+" | `(?:[^`\\]++|\\.|``)*+` )""",
    re.VERBOSE | re.DOTALL,
)
_PATH_STEP = re.compile(r"(?P<SYMBOL>\.)|(?P<NUMBER>[0-9]+)")
_TEMPLATE_TEXT = re.compile(r"(?:[^'\\{]++|\\.|'')*+", re.DOTALL)
_ESCAPE = {quote: re.compile(rf"\\x[0-9a-fA-F]{{2}}|\\.|{quote}{quote}", re.DOTALL) for quote in "'\"`"}
# PostHog's parser drops `\0`.
_ESCAPED = dict(zip("ntrbfva\\'\"`{", "\n\t\r\b\f\v\a\\'\"`{", strict=True)) | {"0": ""}
_UNREADABLE = {
    "'": ("This string is never closed", "End it with '."),
    '"': ("This quoted name is never closed", "Text goes in single quotes."),
    "`": ("This quoted name is never closed", "End it with a backtick."),
    "/": ("This comment is never closed", "End it with */."),
    "&": ("Unexpected `&`", "Write `and`."),
    "|": ("Unexpected `|`", "Write `or`, or `||` to join strings."),
    "!": ("Unexpected `!`", "Write `not`."),
    **dict.fromkeys("‘’“”", ("Unexpected curly quote", "Text goes in plain single quotes.")),
}


def tokenize(source: str) -> list[Token]:
    """The tokens of `source`, ending with one of kind END."""
    if len(source) > MAX_SOURCE_LENGTH:
        raise ParseError(f"The source has {len(source):,} characters; the limit is {MAX_SOURCE_LENGTH:,}")
    if half := _SURROGATE.search(source):
        raise ParseError("This is half of a surrogate pair, not a character", source, half.start())
    return _Scanner(source).scan()


class _Scanner:
    def __init__(self, source: str) -> None:
        self.source = source
        self.at = 0
        self.tokens: list[Token] = []
        self.open_braces: list[int | None] = []  # For a hole, where its f-string starts.

    def scan(self) -> list[Token]:
        while self._skip_gap():
            token = self._read_token()
            if token.key == "f'":
                self._read_template_text(token.at)
            elif token.key == "{":
                self.open_braces.append(None)
            elif token.key == "}" and self.open_braces and (start := self.open_braces.pop()) is not None:
                self._read_template_text(start)
        self._add(TokenKind.END, "", self.at)
        return self.tokens

    def _skip_gap(self) -> bool:
        self.at = self._end_of(_GAP)
        return self.at < len(self.source)

    def _end_of(self, pattern: re.Pattern[str]) -> int:
        match = pattern.match(self.source, self.at)
        return match.end() if match else self.at

    def _read_token(self) -> Token:
        match = self._continues_path() and _PATH_STEP.match(self.source, self.at)
        match = match or _TOKEN.match(self.source, self.at)
        if not match:
            character = self.source[self.at]
            message, advice = _UNREADABLE.get(character, (f"Unexpected character {character!r}", None))
            raise ParseError(message, self.source, self.at, advice)
        kind = TokenKind[str(match.lastgroup)]
        text = match[0]
        if kind in (TokenKind.STRING, TokenKind.QUOTED_NAME):
            text = self._unescape(self.at + 1, match.end() - 1, quote=text[0])
        return self._add(kind, text, match.end())

    def _continues_path(self) -> bool:
        """In `a.1.2` the dots and digits are steps of a path, not the fractions `.1` and `.2`."""
        if not self.tokens or (last := self.tokens[-1]).end != self.at:
            return False
        return last.kind is not TokenKind.SYMBOL or last.key in (".", "?.", ")", "]", "}")

    def _read_template_text(self, start: int) -> None:
        end = self._end_of(_TEMPLATE_TEXT)
        if end > self.at:
            self._add(TokenKind.STRING, self._unescape(self.at, end, quote="'"), end)
        stop = self.source[end : end + 1]
        if stop not in ("'", "{"):
            raise ParseError("This f-string is never closed", self.source, start, "End it with '.")
        self._add(TokenKind.SYMBOL, stop, end + 1)
        if stop == "{":
            self.open_braces.append(start)

    def _unescape(self, start: int, end: int, quote: str) -> str:
        def replace(escape: re.Match[str]) -> str:
            written = escape[0]
            if len(written) > 2:  # `\x41` stays as it is, for a regular expression to read.
                return written
            if written[1] not in _ESCAPED:
                advice = f"For a backslash, as in a regular expression, write `\\{written}`."
                raise ParseError(f"Unknown escape `{written}`", self.source, start + escape.start(), advice)
            return _ESCAPED[written[1]]

        return _ESCAPE[quote].sub(replace, self.source[start:end])

    def _add(self, kind: TokenKind, text: str, end: int) -> Token:
        token = Token(
            kind, text, text.lower() if kind in (TokenKind.NAME, TokenKind.SYMBOL) else "", self.at, end
        )
        self.tokens.append(token)
        self.at = end
        return token
