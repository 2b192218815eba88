"""Splits the text form of the IR into lines of tokens."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from adlab.ir.syntax import IDENTIFIER

T = TypeVar("T")
_STRING = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_KINDS = {
    "comment": r"#.*",
    "number": r"nan\(0x[0-9a-f]{16}\)|-?(?:nan\b|inf\b|[0-9]+(?:\.[0-9]*)?(?:e[-+]?[0-9]+)?)",
    "name": rf"%[0-9]+|(?:{IDENTIFIER.pattern}|%{_STRING})(?:\.[0-9]+)?",
    "symbol": r"\$[\w.]+",
    "string": _STRING,
    "tag": r"@\w+(?:=[0-9]+)?",
    "mark": r"\S",
}
_TOKEN = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()))


class ParseError(ValueError):
    """The text is not IR. The message names the line and shows it."""


class Token(NamedTuple):
    kind: str
    text: str


_END = Token("end", "")


class Line:
    """The tokens of one line, read from left to right. Its `tags` are kept apart, since they apply to all of it."""

    def __init__(self, number: int, text: str) -> None:
        self.number, self.text = number, text
        self.indent = len(text) - len(text.lstrip())
        self.tokens = [Token(m.lastgroup or "", m[0]) for m in _TOKEN.finditer(text) if m.lastgroup != "comment"]
        self.tags: dict[str, str] = {}
        while self.tokens and self.tokens[-1].kind == "tag":
            key, _, value = self.tokens.pop().text[1:].partition("=")
            self.tags[key] = value
        self._position = 0

    def error(self, problem: str) -> ParseError:
        return ParseError(f"line {self.number}: {problem}\n    {self.text.strip()}")

    def unexpected(self, wanted: str) -> ParseError:
        found = f"`{self.peek().text}`" if self.peek().text else "the end of the line"
        return self.error(f"expected {wanted}, but found {found}")

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[self._position + ahead] if self._position + ahead < len(self.tokens) else _END

    def accept(self, text: str) -> bool:
        is_next = self.peek().text == text
        self._position += is_next
        return is_next

    def expect(self, *texts: str) -> None:
        for text in texts:
            if not self.accept(text):
                raise self.unexpected(f"`{text}`")

    def take(self, kind: str) -> str:
        if self.peek().kind != kind:
            raise self.unexpected(f"a {kind}")
        self._position += 1
        return self.peek(-1).text

    def finish(self) -> None:
        if self.peek() is not _END:
            raise self.unexpected("the end of the line")

    def separated(self, item: Callable[[], T]) -> list[T]:
        """One or more, with commas between them."""
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def until(self, closer: str) -> Iterator[None]:
        """Yields before each of the items, with commas between them, that come before `closer`."""
        while not self.accept(closer):
            yield
            if self.peek().text != closer and not self.accept(","):
                raise self.unexpected(f"`,` or `{closer}`")

    def unquoted(self, string: str) -> str:
        try:
            return str(ast.literal_eval(string))
        except (SyntaxError, ValueError):
            raise self.error(f"{string} is not a valid string") from None

    def name_in(self, spelling: str) -> str:
        """`x` for `x.1`, and nothing for `%1`."""
        stem = re.sub(r"^%[0-9]+$|\.[0-9]+$", "", spelling)
        return self.unquoted(stem[1:]) if stem.startswith("%") else stem


def lines_of(text: str, first_line: int) -> list[Line]:
    lines = (Line(number, line) for number, line in enumerate(text.split("\n"), first_line))
    return [line for line in lines if line.tokens or line.tags]
