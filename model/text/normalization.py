"""Normalizers for markup, escape sequences, mojibake and styled Unicode letters."""

import html
import re
import unicodedata
from functools import lru_cache

from .prefilter import Edit, build_char_class, define_normalizer

_MARKUP = re.compile(
    r"&(?:amp;){0,2}#?[0-9a-z]{1,8};"
    r"|</?(?:br|p|div|span|a|b|i|u|em|strong|ul|ol|li|hr|img|h[1-6])"
    r"(?:\s*/?|\s[^<>=]{1,20}=[^<>]{0,300})>",
    re.IGNORECASE | re.ASCII,
)
_ESCAPE = re.compile(r"""\\\\{0,3}(?:[nrt]|(['"/])|((?:\\?u[0-9a-fA-F]{4}){1,2}))""")
_STYLED_CHAR = (
    "[\u0300-\u036f"  # combining accents and strike-through
    "\u0132\u0133\ufb00-\ufb06"  # ligatures
    "\u0262-\u029f\u1d00-\u1d22\ua730\ua731"  # small capitals
    "\u24b6-\u24e9\U0001f130-\U0001f189"  # letters in circles and squares
    "\uff01-\uff5e"  # full-width ASCII
    "\u2102-\u2121\u2124-\u2134\U0001d400-\U0001d7ff]"  # bold, italic and script letters
)
_STYLED_LETTER = re.compile(_STYLED_CHAR)
_LETTER_IN_NAME = re.compile(r"LATIN (?:LETTER SMALL CAPITAL|CAPITAL LETTER) ([A-Z])$")
_MASKED_LETTER = re.compile(r"@(?<=[a-z]@)(?=[a-z]{1,4}\b(?![.-]\w))")
_SPECIAL_CASE = re.compile("[İΣ]")


def _map_chars_to_bytes(*encodings: str) -> dict[int, int]:
    """Map each character that `encodings` have in their upper half to its byte value."""
    return {
        ord(char): byte
        for encoding in encodings
        for byte in range(0x80, 0x100)
        for char in bytes([byte]).decode(encoding, "ignore")
    }


def _build_utf8_pattern(byte_values: dict[int, int], *lead_chars: str) -> str:
    """Match a UTF-8 sequence, misdecoded. `lead_chars` are those of 2, 3 and 4 bytes."""
    continuation = build_char_class(
        *(chr(code) for code in byte_values if byte_values[code] < 0xC0)
    )
    choices = (f"[{chars}]{continuation}{{{count}}}" for count, chars in enumerate(lead_chars, 1))
    return "|".join(choices)


_WINDOWS_BYTES = _map_chars_to_bytes("latin-1", "cp1252")
_MAC_BYTES = _map_chars_to_bytes("mac-roman")
# Only the lead bytes of Latin letters, punctuation and emoji. Others occur in correct text.
_WINDOWS_LEADS = ("ÂÃÅ", "âï", "ð")
_MAC_LEADS = ("¬√", "\u201a", "\uf8ff")
_MOJIBAKE = re.compile(
    rf"(?P<windows>(?:{_build_utf8_pattern(_WINDOWS_BYTES, *_WINDOWS_LEADS)})++)"
    rf"|(?P<mac>(?:{_build_utf8_pattern(_MAC_BYTES, *_MAC_LEADS)})++)"
    # The last byte of a closing quote is undefined in Windows-1252, so it is often lost.
    r"|(?P<quote>â€\ufffd?)"
    r"|(?P<apostrophe>[\ufffd\x92](?i:(?<=[a-z].)(?=(?:t|s|m|d|ve|re|ll)\b)))"
)


@define_normalizer(("&", "[#0-9a-z]"), ("<", "[/a-z]"))
def strip_markup(text: str) -> list[Edit]:
    """Replace an HTML tag with a space, and an entity with its character."""
    return [(*match.span(), _decode_markup(match[0])) for match in _MARKUP.finditer(text)]


def _decode_markup(markup: str) -> str:
    if markup[0] == "<":
        return " "
    for _ in range(markup.count(";")):  # Scrapers often escape twice: `&amp;quot;`.
        markup = html.unescape(markup)
    return markup


@define_normalizer((r"\\",))
def decode_escapes(text: str) -> list[Edit]:
    r"""Replace a literal `\n`, `\"` or `\u2019` with the character that it denotes."""
    return [(*match.span(), _decode_escape(*match.groups())) for match in _ESCAPE.finditer(text)]


def _decode_escape(punctuation: str | None, code_units: str | None) -> str:
    if code_units:
        hex_digits = code_units.replace("\\", "").replace("u", "")
        return bytes.fromhex(hex_digits).decode("utf-16-be", "replace")
    return punctuation or " "


@define_normalizer(
    (build_char_class(*_WINDOWS_LEADS, *_MAC_LEADS), r"[^\0-\x7f]"), (r"[\ufffd\x92]",)
)
def decode_mojibake(text: str) -> list[Edit]:
    """Restore UTF-8 that was decoded as Windows-1252 or Mac Roman, such as `Didnâ€™t`."""
    return [(*match.span(), _decode_mojibake_run(match)) for match in _MOJIBAKE.finditer(text)]


def _decode_mojibake_run(match: re.Match[str]) -> str:
    if match.lastgroup in ("quote", "apostrophe"):
        return '"' if match.lastgroup == "quote" else "'"
    byte_values = _WINDOWS_BYTES if match.lastgroup == "windows" else _MAC_BYTES
    decoded = match[0].translate(byte_values).encode("latin-1").decode(errors="replace")
    # The text may have been misdecoded twice. Each level is at most half as long.
    return _MOJIBAKE.sub(_decode_mojibake_run, decoded) if len(decoded) > 1 else decoded


@define_normalizer((_STYLED_CHAR,))
def fold_styled_letters(text: str) -> list[Edit]:
    """Replace bold, full-width and ligature letters with plain ones, and compose accents."""
    edits: list[Edit] = []
    for match in _STYLED_LETTER.finditer(text):
        start, end = match.span()
        if not unicodedata.combining(match[0]):
            edits.append((start, end, _fold_letter(match[0])))
        elif start:
            follows_edit = edits and edits[-1][1] == start
            start, _, base = edits.pop() if follows_edit else (start - 1, end, text[start - 1])
            composed = unicodedata.normalize("NFC", base + match[0])
            edits.append((start, end, composed if len(composed) == len(base) else base))
    return edits


@lru_cache(maxsize=4096)
def _fold_letter(char: str) -> str:
    """Small capitals and some boxed letters have no NFKC form, so parse their Unicode name."""
    folded = unicodedata.normalize("NFKC", char)
    match = _LETTER_IN_NAME.search(unicodedata.name(folded[0], ""))
    return match[1] if match and not folded.isascii() else folded


@define_normalizer((_SPECIAL_CASE.pattern,))
def lowercase_special_cases(text: str) -> list[Edit]:
    """Lowercase what a table cannot: İ becomes two characters, and Σ depends on its position.

    Afterwards, `text.lower()` has the same offsets as `text`.
    """
    lowercase = text.replace("İ", "I").lower()
    return [
        (*match.span(), lowercase[match.start()] if match[0] == "Σ" else match[0].lower())
        for match in _SPECIAL_CASE.finditer(text)
    ]


@define_normalizer(("[a-z]", "@"))
def unmask_at_signs(text: str) -> list[Edit]:
    """Read `@` inside a word as `a`, unless a domain name follows."""
    return [(*match.span(), "a") for match in _MASKED_LETTER.finditer(text.lower())]
