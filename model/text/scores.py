"""Normalizes explicit scores, such as `2/10`, `4 out of 5` and `★★☆☆☆`.

Each becomes one of the tokens `score0` to `score10`, in tenths of its scale. The context is kept,
so that the network can weigh what was scored. Dates, fractions and counts are not changed.
"""

import re
from itertools import islice

from .prefilter import Edit, define_normalizer

_SYNONYMS = ["terrible"] * 3 + ["poor"] * 2 + ["average"] * 2 + ["good"] * 2 + ["excellent"] * 2
FALLBACK_TOKENS = {f"score{tenths}": synonym for tenths, synonym in enumerate(_SYNONYMS)}

_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven".split()
_UNIT = r"(?:stars?|sternen?|stern|étoiles?|estrellas?|stell[ae]|sterren|ster|estrelas?|points?)"
_CONNECTORS = "out of,outta,of,von,sur,su,van de,de,sobre,op,van,uit,em".split(",")
_CONNECTOR_SUFFIXES = ("/", "/ ", "possible ", *(f" {connector} " for connector in _CONNECTORS))
_CONTEXT_CHARS = 48
_MAX_CANDIDATES = 100  # For each text. It bounds the time that a crafted text takes.

# The search starts from the scale, with one pattern for each literal prefix, for speed.
_SCALE_END = r"(?:[.,]0)?(?![\w/%]|[.,:\-]\d)"
_SCALES = {
    "5": re.compile(rf"(5){_SCALE_END}"),
    "10": re.compile(rf"(100?){_SCALE_END}"),
    "out of ": re.compile(r"out of (five|ten)\b"),
}
_POINTS = re.compile(
    r"(?P<minus>(?<!\S)-|\bminus |\bnegative )?(?<![\w/$£€])(?<!\d[.,:])(?!one of )"
    rf"(?P<points>(?:0|[1-9]\d{{0,3}})(?:[.,]\d{{1,3}})?|{'|'.join(_NUMBER_WORDS)})"
    rf"(?: ?{_UNIT})?(?: ?/ ?| (?:{'|'.join(_CONNECTORS)}) (?:a possible )?)\Z"
)
# Quantities that are measured on a scale where more is not better.
_INTENSITY = (
    r"(?:pain|itch(?:ing)?|\w{0,9}aches?|migraines?|anxiety|nausea|stress|symptoms?|spice|spiciness|difficulty"
    r"|\w{0,9}schmerz(?:en)?|douleurs?|dolore?|pijn|dor)"
)
# The context of a date, an ordinal or an intensity, or the start of a range of them.
_NON_SCORE_PREFIX = re.compile(
    r"\b(?:on|in|out|since|from|until|till|by|before|after|through|thru|dated?|due|as of|bought"
    r"|ordered|purchased|arrived|received|delivered|shipped|visited|stayed|booked|installed|opened"
    r"|returned|cancell?ed|started|placed|scheduled|expire[sd]|sent|paid|left|back"
    r"|(?:appointment|flight|date) (?:is|was)|\d/\d\d? (?:-|to|a|à|auf|bis)"
    r"|(?:mon|tues|wednes|thurs|fri|satur|sun)day,?"
    r"|am|seit|vom|bis|le|du|el|il|dal|del|op|sinds|dia|día|desde"
    r"|part|page|step|day|season|episode|chapter|volume|size"
    rf"|{_INTENSITY}(?: level)?:|{_INTENSITY}\b[^.,;!?\n]{{0,36}}"
    r"\b(?:level|to|at|an?|is|was|of|about|around|now|only|noch|auf|bei|à|de|naar|para)) \Z"
)
# The noun or the verb after a count.
_NON_SCORE_SUFFIX = re.compile(
    r" (?:of|the (?:price|cost|size|time)|people|time|inch|mile|cup|min|minute|hour|day|am|pm"
    rf"|fois|mal|volte|keer|{_INTENSITY}|were|are|had|have|broke|came|fell|went|work|did|die"
    r"|d(?:id|o)n't|leak|fail|break"
    r"|sind|waren|ont|sont|étaient|están|estaban|sono|erano|zijn|estão|estavam|[a-z]+[ae]r(?:on|am)"
    r"|(?!based|loved|liked|enjoyed|recommended|disappointed)[a-z]{2,}(?<!e)ed"
    r"|(?!(?:is|as|was|its|this|has|does|thanks|always|yes|plus|unless|mais|mas|pas|das|es)\b)"
    rf"(?!{_UNIT}\b)[a-z]+(?<![su])s)\b"
)
_STAR_ROW = re.compile(r"[★⭐🌟]\ufe0f?(?: ?[★⭐🌟]\ufe0f?)*+(?: ?[☆✩])*+")
_TRAILING_NUMBER = re.compile(rf"(?:\d|\b(?:{'|'.join(_NUMBER_WORDS)})) ?\Z", re.IGNORECASE)


@define_normalizer(("[★⭐🌟]",))
def replace_star_rows(text: str) -> list[Edit]:
    """`★★☆☆☆` is a score. The star in `5⭐` is the word, and a single star in text is neither."""
    edits = []
    stripped_length = len(text.strip())
    for match in islice(_STAR_ROW.finditer(text), _MAX_CANDIDATES):
        start, end = match.span()
        filled_count = sum(map(match[0].count, "★⭐🌟"))
        star_count = filled_count + sum(map(match[0].count, "☆✩"))
        if star_count == 1 and _TRAILING_NUMBER.search(text, max(start - 8, 0), start):
            edits.append((start, end, " stars "))
        elif star_count > 1 or end - start == stripped_length:
            edits.append((start, end, _format_score_token(filled_count, max(star_count, 5))))
    return edits


@define_normalizer(
    ("/", "5"),
    ("/", "1", "0"),
    ("/", " ", "[15]"),
    (" ", "[osde]", "[fupem]", " ", "[15]"),  # of, su, de, op, em
    (" ", "[vsu]", "[oaui]", "[nrt]", " ", "[15]"),  # von, van, sur, uit
    ("[bt]", "[lrt]", "[ae]", " ", "[15]"),  # possible, sobre, outta
    (*"t of ", "[ft]", "[ie]"),  # out of five, out of ten
)
def replace_numeric_scores(text: str) -> list[Edit]:
    """Replace a number of points out of 5, 10 or 100."""
    text = text.lower()
    scale_matches = [
        match
        for prefix, pattern in _SCALES.items()
        if prefix in text
        for match in pattern.finditer(text)
        if text.endswith(_CONNECTOR_SUFFIXES, 0, match.start(1))
    ]
    edits: list[Edit] = []
    for scale_match in sorted(scale_matches, key=re.Match.end)[:_MAX_CANDIDATES]:
        context_start = max(scale_match.start(1) - _CONTEXT_CHARS, edits[-1][1] if edits else 0)
        match = _POINTS.search(text, context_start, scale_match.start(1))
        if not match or _NON_SCORE_SUFFIX.match(text, scale_match.end()):
            continue
        if _NON_SCORE_PREFIX.search(text, context_start, match.start()):
            continue
        points = _parse_number(match["points"])
        scale = _parse_number(scale_match[1])
        # 11/10 and 100/10 are hyperbole, but 25/10 is a date.
        if points <= scale + 2 or points in (10, 100, 1000):
            token = _format_score_token(0 if match["minus"] else points, scale)
            edits.append((match.start(), scale_match.end(), token))
    return edits


def _parse_number(text: str) -> float:
    return _NUMBER_WORDS.index(text) if text in _NUMBER_WORDS else float(text.replace(",", "."))


def _format_score_token(points: float, scale: float) -> str:
    tenths = int(10 * points / scale + 0.5)  # `round` would map both 7.5 and 8.5 to 8.
    return f" score{min(tenths, 10)} "
