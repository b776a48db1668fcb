"""Detects a placeholder: a text such as `NA`, a date or "see above" that is not a review."""

import re
import unicodedata

_MAX_CHARS = 100  # A longer placeholder is one link, code or run of punctuation.
_MAX_LINK_CHARS = 2000

# These are compared without punctuation, so `na` also matches `N/A`, `n.a.` and `#N/A`.
_PHRASES = """
na, nan, nat, naa, nil, null, none, undefined, empty, blank, unknown, missing, deleted, removed,
redacted, true, false, inf, tbd, tba, todo, x, xx, xxx, xxxx, xxxxx, asdf, asdfg, asdfgh, qwerty,
test, testing, test test, test review, this is a test, lorem ipsum, lorem ipsum dolor sit amet,
placeholder, object object, translated by google, not applicable, not available, not provided,
not specified, nothing, nothing else, nothing to add, nothing more to add, nothing to say,
nothing to comment, none at this time, no negative, no positive, ditto, idem, same, as above,
ka, nv, keine, nichts, keine angabe, keine angaben, kein kommentar, ohne kommentar, siehe oben,
nc, rien, aucun, néant, sans objet, sans commentaire, sans commentaires, pas de commentaire,
pas de commentaires, aucun commentaire, voir ci-dessus, voir plus haut, nd, nada, ninguno, ninguna,
no aplica, sin comentario, sin comentarios, ver arriba, niente, nessuno, nessun commento,
vedi sopra, nvt, geen, niets, geen commentaar, geen opmerkingen, zie boven, nenhum, não se aplica,
sem comentário, sem comentários, ver acima, no, nein, non, nee, não, nao
"""
_PUNCTUATION = " \n.,!?-_*#/\\\"'()[]{}<>"
_DELETE_PUNCTUATION = str.maketrans("", "", _PUNCTUATION)
_PHRASE_KEYS = frozenset(phrase.translate(_DELETE_PUNCTUATION) for phrase in _PHRASES.split(","))
_MAX_PHRASE_CHARS = 30

_COMMENT_NOUN = (
    r"(?:comments?|reviews?|feedback|remarks?|text|answers?|responses?|content|title|data)"
)
_NON_ANSWER = re.compile(
    rf"(?:i have )?no (?:(?:further|additional|other|more|written|review) )?{_COMMENT_NOUN}"
    r"(?: (?:given|provided|available|left|entered|to add|at this time|yet|thanks))?"
    r"|(?:(?:please |pls )?(?:see|read|refer to)|(?:same )?as(?: (?:stated|mentioned|said|per))?)"
    r" (?:my |the )?(?:above|below|before|previous|earlier|attached|title|pros|cons)"
    rf"(?: {_COMMENT_NOUN})?"
    rf"|(?:this )?{_COMMENT_NOUN} (?:was |has been )?(?:deleted|removed|not available)"
    r"(?: by (?:the )?(?:user|author|moderator))?"
    r"|(?:deleted|removed) by (?:the )?(?:user|author|moderator)"
    rf"|(?:the|this) (?:user|guest|customer) did(?: not|n.t) (?:write|leave) an? {_COMMENT_NOUN},?"
    r"(?: and has left just a rating)?"
    r"|there are no comments available for this review"
)

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_WEEKDAY = r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?)"
_CODE_LABEL = (
    r"(?:order|ref(?:erence)?|ticket|invoice|case|item|sku|asin|isbn|id|tracking|booking|code"
    r"|serial|account|tel|phone)"
)
_DATA_VALUE = re.compile(
    rf"""
    # Numbers, prices, times, dates and telephone numbers. A date may contain some words.
      (?=\D*+\d) (?: [\d\s.,:;/+\-\u2013()\#%$€£¥₹'] | (?<=\d)(?:st|nd|rd|th|[tze])(?![a-z])
                 | (?<![a-z])(?:{_MONTH}|{_WEEKDAY}|[ap]\.?m|utc|gmt|usd|eur|gbp)(?![a-z]) )++
    # Errors that a spreadsheet shows in a cell.
    | \#(?:name|ref|value|div/0|null|num|spill|calc|error|field|blocked|connect|busy|unknown
         |getting_data|wert|bezug|zahl|nom|valeur|¿nombre|¡valor|¡ref|valor|valore|nome|naam|waarde
        )[!?]? | err:\d+
    # Links, e-mail addresses, user names and files.
    | (?:https?://|www\.)\S++ | [\w.+\-]++@[\w\-]++\.[\w.\-]++ | @[\w.\-]++
    | [\w\-]++(?:\.[\w\-]+)*?\.(?:com|org|net|co\.uk|jpe?g|png|pdf)(?:/\S*+)?
    # Street addresses, but not a review such as "1 star bad road" or "2 dead hard drive".
    | \d++[a-z]?,?\ (?!stars?\b)(?:(?!hard\ |flash\ |usb\ )[\w.]++\ ){{1,3}}
      (?:st|street|ave|avenue|rd|road|blvd|lane|ln|dr|drive)\.?
      (?:,\ (?:[\w.]++\ ?){{1,3}}+){{0,3}}
    # Codes: a label and a number, an id in hexadecimal, or digits among a few letters.
    | {_CODE_LABEL}\ ?(?:id|no\.?|number)?[\s:\#\-]*+(?=[a-z\-]*+\d\d)[\w\-]{{3,}}+
    | (?=[a-f\-]*+\d)[\da-f\-]{{8,}}+
    | \#?(?=(?:\D*+\d){{3}})(?:[\d_\-]|[a-z]{{1,3}}+(?![a-z]))++
    # Punctuation only. An emoticon or a row of three asterisks is a rating.
    | [\s.,;?!\-\u2013\u2014_/\\'"\#~=|•·]*+ | \*{{1,2}} | \[\] | \{{\}} | \(\)
    """,
    re.VERBOSE,
)
_SCORE = re.compile(r"\(?-?\d{1,4}(?:[.,]\d{1,3})? ?/ ?(?:5|10|100)(?:\.0)?[.)]*")


def is_placeholder(text: str) -> bool:
    """Whether the whole of `text` is a placeholder, or is blank."""
    if len(text) > _MAX_CHARS:
        text = text.strip()
        if len(text) > _MAX_LINK_CHARS or (len(text) > _MAX_CHARS and " " in text):
            return False
    text = unicodedata.normalize("NFKC", text).strip().lower()
    if _DATA_VALUE.fullmatch(text):
        return not _SCORE.fullmatch(text)
    if _NON_ANSWER.fullmatch(text.strip(_PUNCTUATION)):
        return True
    return len(text) <= _MAX_PHRASE_CHARS and text.translate(_DELETE_PUNCTUATION) in _PHRASE_KEYS
