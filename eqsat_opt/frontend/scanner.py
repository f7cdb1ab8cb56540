"""Cuts MLIR text into the coarse tokens of structure.lark, knowing no dialect.

A wrong cut inside an unknown op does no harm: both halves are opaque, and print in order.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from lark import Token

from eqsat_opt.frontend.bounds import MAX_NESTING, make_room_for
from eqsat_opt.ir.location import Error, Location, Source
from eqsat_opt.ir.syntax import AFFINE, ALIAS, BARE_NAME, STRING, SUFFIX_NAME, SYMBOL

_GAP = r"(?:\s++|//[^\n]*+)*+"
_DOTTED = r"[A-Za-z_][\w$]*+\.[\w$.]++(?!<)"
# Ops that may stand without a dialect and without results; `func` to `dealloc` are from before LLVM 15.
_UNDOTTED = (
    r"(?:return|yield|call|call_indirect|module|unrealized_conversion_cast"
    rf"|func(?={_GAP}(?:@|private|public|nested))"
    r"|(?:br|cond_br|switch|assert|store|dealloc)(?= +[%^]))(?![\w$.])"
)
_RESULT = rf"%{SUFFIX_NAME}(?:{_GAP}:{_GAP}(?:0x\w++|\d++))?"

_ANYWHERE = rf"""
    (?P<comment>//[^\n]*+) | (?P<affine>{AFFINE.replace('"', '\\"')})
  | (?P<skip>-> | => | <-(?=\s) | (?<=\s)[<>]=?(?=\s+%) | <[^<>(){{}}"%/\#!]*+(?<!-)> | {SYMBOL})
  | (?P<string>{STRING}) | (?P<metadata>\{{-\#) | (?P<open>[<(\[{{]) | (?P<close>[>)\]}}])
  | (?P<alias>{ALIAS.replace("#", "\\#")}) | (?P<dialect>[\#!][\w$.\-]++)
"""
_NESTED = re.compile(rf"{_ANYWHERE} | (?P<stray>\")", re.VERBOSE | re.ASCII)
_TOP = re.compile(
    rf"""{_ANYWHERE}
  | (?P<values>{_RESULT}(?:{_GAP},{_GAP}{_RESULT})*+) | (?P<caret>\^{SUFFIX_NAME})
  | (?P<number>\d[\w.]*+) | (?P<word>{BARE_NAME}) | (?P<stray>[^\s=:,+\-*?|./\#])
""",
    re.VERBOSE | re.ASCII,
)

# Most of an op's text, which holds nothing that could end the op. Passing it in one step is only quicker.
_ANGLED = r'<[^<>(){}"%/#!]*+(?<![-=])>'
_FLAT = rf"(?:(?!affine_)\w++|[\s,%:]++|{_ANGLED})*+"
_PLAIN = re.compile(
    rf"(?:[\s:,=]++|->|%\w++(?:, %\w++)*+(?= : \D|, [a-z])|\d[\w.]*+|{_ANGLED}|\({_FLAT}\)|\[{_FLAT}\]"
    rf"|applies {_DOTTED}|(?!loc\b|affine_|{_UNDOTTED})[A-Za-z_]\w*+(?![$.]))*+",
    re.ASCII,
)
_PLAIN_OP = re.compile(
    rf"%(\d++|[A-Za-z_]\w*+) = ({_DOTTED})(?!\s*+%\w++ = )({_PLAIN.pattern})(?=%\w++ = {_DOTTED})", re.ASCII
)

_NEXT = re.compile(_GAP)
_EQUALS = re.compile(rf"{_GAP}=")
_OP_AFTER_RESULTS = re.compile(
    rf"{_GAP}={_GAP}(?!(?:max|min)\s*(?:#|affine_map)|affine_map)({STRING}(?={_GAP}\()|{BARE_NAME})"
)
_OPENS_OPERANDS = re.compile(rf"{_GAP}\(")
_KNOWN_OP = re.compile(rf"{_DOTTED}|{_UNDOTTED}")
_LABEL_END = re.compile(rf'{_GAP}:(?=[ \t]*(?:\n|//)|{_GAP}(?:[%"^}}]|{_DOTTED}|{_UNDOTTED}))')
_REGION_START = re.compile(
    rf"""{_GAP}(?: \^ | {_RESULT}(?:{_GAP},{_GAP}{_RESULT})*+{_GAP}={_GAP}["A-Za-z_] | {STRING}{_GAP}\(
                 | {BARE_NAME}(?!{_GAP}[=,:}}]) | (?:[\w$.]+\.)?(?:return|yield|terminator){_GAP}\}} )
       | [ \t]*(?://.*)?\n{_GAP}(?:{_DOTTED}{_GAP})?\}}""",
    re.VERBOSE,
)
_ENDS_IN_VALUE = re.compile(rf"%{SUFFIX_NAME}$")
_DEFINES_ALIAS = re.compile(rf"{ALIAS}\s*=$")
_METADATA = re.compile(rf"(?:{STRING}|//.*|(?!#-\}})[\s\S])*+#-\}}")
_UNFINISHED = ("=", ",", ":", "->", "applies", "wraps")
_CLOSER = {"<": ">", "(": ")", "[": "]", "{": "}"}
_BLANKS = re.compile(rf"({STRING})|(?:\s|//[^\n]*+){{2,}}+|[^\S ]|//[^\n]*+")


def without_comments(text: str) -> str:
    """`text` on one line, with one space wherever it had blanks or comments."""
    if "\n" in text or "  " in text or "//" in text or "\t" in text:
        return _BLANKS.sub(lambda match: match[1] or " ", text)
    return text


@dataclass
class _Frame:
    """The state of the innermost region, or of the file."""

    opened_at: int
    brackets: list[int] = field(default_factory=list)
    statement_end: int | None = None
    """Where the name of the current op or alias ends; None between statements."""


class Scanner:
    """`tokens()` also collects the affine attributes and the uses of aliases that it passes."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.text = source.text
        self.affine: dict[str, int] = {}
        self.alias_uses: dict[str, int] = {}
        self.frames = [_Frame(0)]
        self.position = 0
        self.pending = 0
        """Where the text that has not been sent yet begins."""
        self.comment = (0, 0)
        """Where the last run of comments and blanks begins and ends."""

    def tokens(self) -> Iterator[Token]:
        while True:
            frame = self.frames[-1]
            if frame.statement_end == self.position and (plain := _PLAIN.match(self.text, self.position)):
                self.position = plain.end()
                yield from self._plain_run(frame)
            match = (_NESTED if frame.brackets else _TOP).search(self.text, self.position)
            if match is None:
                break
            self.position = match.end()
            if match.lastgroup not in ("skip", "number", "dialect"):
                yield from self._handle(match, frame)
        if frame.brackets or len(self.frames) > 1:
            opened_at = frame.brackets[-1] if frame.brackets else frame.opened_at
            raise self._error(f"this '{self.text[opened_at]}' is never closed", opened_at)
        yield from self._flush(len(self.text))

    def _plain_run(self, frame: _Frame) -> list[Token]:
        """One token for a run of plain ops, as most of a model is."""
        start, ops = self.position, []
        while op := _PLAIN_OP.match(self.text, self.position):
            ops.append(op)
            self.position = op.end()
        if not ops:
            return []
        frame.statement_end = ops[-1].end(2)
        tokens = [*self._flush(start), Token("PLAIN_OPS", "", start)]
        tokens[-1].value, self.pending = ops, self.position
        return tokens

    def _handle(self, match: re.Match[str], frame: _Frame) -> list[Token]:
        start, found = match.start(), match[0]
        match match.lastgroup:
            case "open":
                return self._open(start, frame)
            case "close":
                return self._close(start, frame)
            case "word":
                return self._word(match, frame)
            case "values":
                if name := _OP_AFTER_RESULTS.match(self.text, match.end()):
                    results = [*self._flush(start), Token("RESULTS", without_comments(found), start)]
                    self.pending = name.start(1)
                    return results + self._begin("NAME", name.start(1), name.end(), frame)
            case "string" if not frame.brackets and self._starts_generic_op(match, frame):
                return self._begin("NAME", start, match.end(), frame)
            case "caret":
                return self._label(start, frame)
            case "comment":
                self.position = self._after_gap(start)
                self.comment = (start, self.position)
            case "affine":
                self.affine.setdefault(found, start)
            case "alias":
                return self._alias(match, frame)
            case "metadata":
                return self._metadata(start, frame)
            case "stray":
                problem = "this string is never closed" if found == '"' else f"unexpected character {found!r}"
                raise self._error(problem, start)
        return []

    def _open(self, start: int, frame: _Frame) -> list[Token]:
        if len(self.frames) + len(frame.brackets) > MAX_NESTING:
            raise self._error(f"brackets and regions nest more than {MAX_NESTING} deep here", start)
        if (
            self.text[start] == "{"
            and all(self.text[bracket] == "(" for bracket in frame.brackets)
            and _REGION_START.match(self.text, start + 1)
            and not self._before(start).endswith("attributes")
            and not _DEFINES_ALIAS.search(self._before(start))
        ):
            header = Token("TEXT", self.text[self.pending : start], self.pending)
            tokens = [*([header] if frame.statement_end else self._flush(start)), Token("_OPEN", "{", start)]
            self.frames.append(_Frame(start))
            make_room_for(len(self.frames))
            self.pending = start + 1
            return tokens
        frame.brackets.append(start)
        return []

    def _close(self, start: int, frame: _Frame) -> list[Token]:
        found = self.text[start]
        if frame.brackets:
            expected = _CLOSER[self.text[frame.brackets[-1]]]
            if found == expected:
                frame.brackets.pop()
            elif found != ">" or self.text[start + 1 : start + 2] != "=":
                line = Location(self.source, start).line
                problem = f"expected '{expected}' to close this bracket before the '{found}' on line {line}"
                raise self._error(problem, frame.brackets[-1])
            return []
        if found != "}" or len(self.frames) == 1:
            raise self._error(f"this '{found}' closes nothing", start)
        tokens = [*self._flush(start), Token("_CLOSE", "}", start)]
        self.frames.pop()
        self.pending = start + 1
        return tokens

    def _word(self, match: re.Match[str], frame: _Frame) -> list[Token]:
        start, word = match.start(), match[0]
        if frame.statement_end is None:
            if len(self.frames) == 1 and not _KNOWN_OP.match(self.text, start):
                raise self._error(f"expected an operation or an alias, found '{word}'", start)
            return self._begin("NAME", start, match.end(), frame)
        if word == "loc":
            return self._location(start)
        if _KNOWN_OP.match(self.text, start) and not self._before(start).endswith(_UNFINISHED):
            return self._begin("NAME", start, match.end(), frame)
        return []

    def _starts_generic_op(self, match: re.Match[str], frame: _Frame) -> bool:
        if not _OPENS_OPERANDS.match(self.text, match.end()):
            return False
        if frame.statement_end is None:
            return True
        # In `emitc.call_opaque "f"(%x)` the string belongs to the op whose name it follows.
        follows_name = self.text[frame.statement_end : match.start()] == " "
        return not follows_name and not self._before(match.start()).endswith(_UNFINISHED)

    def _location(self, start: int) -> list[Token]:
        """A `loc(...)` that ends an op is a token of its own."""
        opening = _OPENS_OPERANDS.match(self.text, self.position)
        if opening is None or self._before(start).endswith(_UNFINISHED):
            return []
        end = self._skip_group(opening.end() - 1)
        following = self._after_gap(end)
        if self.text[following : following + 1] in '%"^}#!' or _KNOWN_OP.match(self.text, following):
            tokens = [*self._flush(start), Token("LOCATION", without_comments(self.text[start:end]), start)]
            self.pending = end
            self.frames[-1].statement_end = None
            return tokens
        return []

    def _label(self, start: int, frame: _Frame) -> list[Token]:
        """A block's label ends in a colon that is followed by no type; any other `^name` is a successor."""
        opening = _OPENS_OPERANDS.match(self.text, self.position)
        end = self._skip_group(opening.end() - 1) if opening else self.position
        colon = _LABEL_END.match(self.text, end)
        if colon is None:
            return []
        tokens = [*self._flush(start), Token("LABEL", without_comments(self.text[start:end]), start)]
        self.position = self.pending = colon.end()
        frame.statement_end = None
        return tokens

    def _alias(self, match: re.Match[str], frame: _Frame) -> list[Token]:
        equals = _EQUALS.match(self.text, match.end())
        if (
            equals
            and len(self.frames) == 1
            and not frame.brackets
            and not self._before(match.start()).endswith(":")
        ):
            tokens = self._begin("ALIAS", match.start(), match.end(), frame)
            self.position = self.pending = equals.end()
            return tokens
        if match[0][1:].isdecimal() and _ENDS_IN_VALUE.search(self._before(match.start())):
            return []
        # The body of a dialect's attribute or type may use `#` and `!` as it likes.
        if not any(
            self.text[bracket] == "<" and self._is_dialect_body(bracket) for bracket in frame.brackets
        ):
            self.alias_uses.setdefault(match[0], match.start())
        return []

    def _is_dialect_body(self, bracket: int) -> bool:
        return re.search(r"[#!][\w$.\-]+$", self._before(bracket)) is not None

    def _metadata(self, start: int, frame: _Frame) -> list[Token]:
        whole = _METADATA.match(self.text, start)
        if whole is None:
            raise self._error("this '{-#' is never closed", start)
        end = whole.end()
        section = re.sub(rf"({STRING})|[ \t]*//.*", lambda match: match[1] or "", self.text[start:end])
        tokens = [*self._flush(start), Token("METADATA", section, start)]
        self.position = self.pending = end
        frame.statement_end = None
        return tokens

    def _skip_group(self, start: int) -> int:
        """Moves past the parentheses of a label or a location, which hold no region."""
        frame = _Frame(start, [start])
        self.position = start + 1
        while frame.brackets:
            match = _NESTED.search(self.text, self.position)
            if match is None or (match[0] == "{" and _REGION_START.match(self.text, match.end())):
                raise self._error("this '(' is never closed", start)
            self.position = match.end()
            self._handle(match, frame)
        return self.position

    def _begin(self, kind: str, start: int, end: int, frame: _Frame) -> list[Token]:
        tokens = [*self._flush(start), Token(kind, self.text[start:end], start)]
        frame.statement_end = self.position = self.pending = end
        return tokens

    def _flush(self, end: int) -> list[Token]:
        first = self._after_gap(self.pending)
        return [Token("TEXT", self.text[self.pending : end], self.pending)] if first < end else []

    def _after_gap(self, position: int) -> int:
        gap = _NEXT.match(self.text, position)
        return gap.end() if gap else position

    def _before(self, position: int) -> str:
        """The last few characters before `position` that are neither blank nor comment."""
        if position == self.comment[1]:
            position = self.comment[0]
        return self.text[max(0, position - 120) : position].rstrip()

    def _error(self, message: str, offset: int) -> Error:
        return Error(message, Location(self.source, offset))
