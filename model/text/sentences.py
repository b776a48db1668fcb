"""Rule-based sentence and clause segmentation for the seven supported languages, in linear time."""

import re
from collections.abc import Iterable
from itertools import groupby

_MAX_CLAUSE_CHARS = 300
_WRAPPED_LINE_CHARS = range(30, 101)  # The line lengths that hard wrapping can produce.

# A period after one of these never ends a sentence.
_NONFINAL_ABBREVIATIONS = """
mr mrs ms dr drs prof st mt jr vs cf e.g i.e eg ie approx esp incl hr fr z.b bzw ca d.h ggf evtl
inkl zzgl bspw vgl sog mme mlle mmes env sra srta dra ud uds sr avda p.ej ej aprox sig sig.ra dott
dott.ssa avv ing p.es dhr mevr mw bijv bv o.a i.p.v d.w.z m.b.t i.v.m exmo exma profa av p.ex
bzgl exkl excl m.u.v t.o.v ong
""".split()
# A period after one of these ends a sentence only before a capital letter.
_FINAL_ABBREVIATIONS = """
etc inc ltd co corp dept ave blvd rd apt appt min mins hrs sec oz lb lbs ft sq pkg qty max jan feb
aug sept oct nov dec asst yr yrs pcs govt appx misc usw std mwst stk tel mio pers bd etg tél
uu pág págs dpto depto pza apto qts pag pagg ecc enz blz evt
""".split()
_NUMBER_ABBREVIATIONS = "no nr n nº núm art vol pp tel ref".split()  # `No. 5`
_ORDINAL_PREFIXES = "am im zum zur vom beim ab der die das den dem".split()  # German `am 3. Mai`
_SENTENCE_STARTERS = "The|They|There|This|It|My|We|But"
# A line that ends with one of these is incomplete, whatever follows it.
_FUNCTION_WORDS = frozenset(
    """
    a an the and or but of my our with der die das den dem ein eine einen einem einer und oder von
    le la les un une des du de et ou el los las una del y con il lo gli della di e het een en van
    o os as um uma do da com
    """.split()
)
# A line that ends with one of these continues if the next starts in lowercase.
_COPULAS = frozenset("is are was were ist sind war est sont était es era è sono zijn é foi".split())


def _build_lookbehind(words: Iterable[str], suffix: str = r"\.") -> str:
    """Match after any of `words` and `suffix`. A lookbehind has a fixed width, so group by it."""
    groups = groupby(sorted(words, key=len), len)
    choices = ("|".join(map(re.escape, group)) for _, group in groups)
    return "(?i:{})".format("|".join(rf"(?<=(?<![\w'.])(?:{each}){suffix})" for each in choices))


_LOWERCASE = "a-zß-öø-ÿœ"
_UPPERCASE = "A-ZÀ-ÖØ-ÞŒ¿¡"
_CLOSERS = r"""(?:["')\]\u201c\u201d\u2019»«]|[ \xa0\u202f]»)"""
_EMOTIVE_EMOJI = r"\u2764\U0001f600-\U0001f64f"  # A heart or a face. Others may be list bullets.
_TRAILING_EMOJI = r"(?:\ ?(?:[\u2600-\u2b55\U0001f000-\U0001faff\ufe0f\u200d]|[:;]-?[()DP]++\B))*+"
_NONFINAL_PERIOD = rf"""
    (?<=\.)(?![.!?])(?:
        {_build_lookbehind(_NONFINAL_ABBREVIATIONS)}
      | (?!\s*+[{_UPPERCASE}])(?:{_build_lookbehind(_FINAL_ABBREVIATIONS)}|(?<=\.[^\W\d]\.))
      | (?=\ \d){_build_lookbehind(_NUMBER_ABBREVIATIONS)}
      | (?<=EE\.)(?=\ ?UU) | (?<=str\.)(?!\s*+[{_UPPERCASE}])  # `EE. UU.` and `Hauptstr. 5`
      # Initials, as in `J. K. Rowling`, and the spaced German `z. B.`
      | (?<=(?<![^\s.(])[A-HJ-Zdzup]\.)(?!\s*+(?:{_SENTENCE_STARTERS}|I)\b)
      # An ordinal, or the number of a list item.
      | (?<=\d\.)(?:{_build_lookbehind(_ORDINAL_PREFIXES, r"\ \d\.")}
                   |{_build_lookbehind(_ORDINAL_PREFIXES, r"\ \d\d\.")}
                   |(?<![^\n]..)|(?<=[.!?:]\ \d\.)|(?<![^\n]...)(?<=\d\d\.))
    )"""
# The leading character class lets the regex engine skip ordinary text without backtracking.
_BOUNDARY = re.compile(
    rf"""
    [.!?…。\uff01\uff1f\r\n\u2028\u2029<\\{_EMOTIVE_EMOJI}]
    (?:
        (?<=[\r\n\u2028\u2029])(?P<line_break>\s*+)
      | (?<=<)(?P<tag>(?i:/?(?:br|p|div|li)\s?/?>))
      | (?<=\\)(?P<escape>[nr])
      | (?<=[.!?…])(?<![.!?…].)(?!{_NONFINAL_PERIOD})
        (?:
            # An ellipsis or a quotation can be inside a sentence.
            (?!(?:(?<=…)|(?<=\.)\.++|[.!?]*+{_CLOSERS}++)\s*+[{_LOWERCASE}])
            [.!?…]*+(?:\ [.!?…]++(?!\S))*+{_CLOSERS}*+{_TRAILING_EMOJI}(?=\s|\Z|<|\\[nr])
            # With no space after it, a period is usually part of a number or a domain name.
          | [.!?…]*+(?=[{_UPPERCASE}](?:[{_LOWERCASE}]|\ ))(?!Com\b)
          | (?<=!)!*+(?=[{_LOWERCASE}])
        )
      | (?<=[。\uff01\uff1f])
      | (?<=[{_EMOTIVE_EMOJI}])(?:(?<=[{_LOWERCASE}]{{2}}.)|(?<=[{_LOWERCASE}]{{2}}\ .))
        {_TRAILING_EMOJI}(?=\ [{_UPPERCASE}][{_LOWERCASE}\ ])
    )
    """,
    re.VERBOSE,
)
_LINE_LABEL = re.compile(r"[-*•]|\d\d?[.)]\s|\w{1,20}(?: \w{1,20})? ?:")  # A bullet, or `Cons:`
# French "mais" requires its comma, because in Portuguese it means "more".
_CLAUSE_BOUNDARY = re.compile(
    r"\s(?=[abhmpBIMTW])"  # The initials of the alternatives, which reject most spaces at once.
    r"(?:(?:but|however,?|pero|maar)\s|(?<=,\s)(?:aber|mais|mas?)\s"
    rf"|(?=(?:{_SENTENCE_STARTERS}) [a-z]))"
)
_CLAUSE_CHUNK = re.compile(
    rf"\S(?:.{{0,{_MAX_CLAUSE_CHARS - 1}}}(?!\S)|.{{{_MAX_CLAUSE_CHARS - 1}}})", re.DOTALL
)


def find_sentence_spans(text: str) -> list[tuple[int, int]]:
    """Return each sentence's start and end in code points, without the whitespace around it."""
    spans: list[tuple[int, int]] = []
    start = line_start = 0
    for boundary in _BOUNDARY.finditer(text):
        end, next_start = boundary.span()
        if boundary.lastgroup is None:  # Terminal punctuation belongs to its sentence.
            end = next_start
        elif boundary.lastgroup == "line_break":
            line, line_start = text[line_start:end], next_start
            if _is_hard_wrap(line, boundary):
                continue
        _append_stripped_span(spans, text, start, end)
        start = next_start
    _append_stripped_span(spans, text, start, len(text))
    return spans


def split_clauses(text: str) -> list[str]:
    """Split into sentences, then at contrastive conjunctions and run-ons. Each is a substring."""
    clauses: list[str] = []
    for start, end in find_sentence_spans(text):
        for clause in _CLAUSE_BOUNDARY.split(text[start:end]):
            if len(clause) > _MAX_CLAUSE_CHARS:
                clauses += _CLAUSE_CHUNK.findall(clause)
            elif clause := clause.strip():
                clauses.append(clause)
    return clauses


def _is_hard_wrap(line: str, line_break: re.Match[str]) -> bool:
    """Whether the sentence at the end of `line` continues after `line_break`."""
    text, next_start = line_break.string, line_break.end()
    is_paragraph_break = line_break[0].count("\n") > 1
    if is_paragraph_break or not line.strip() or _LINE_LABEL.match(text, next_start):
        return False
    last_word = line.rsplit(maxsplit=1)[-1]
    if last_word in _FUNCTION_WORDS:
        return True
    continues_in_lowercase = text[next_start : next_start + 1].islower()
    if len(line) not in _WRAPPED_LINE_CHARS:
        return continues_in_lowercase and last_word in _COPULAS
    return continues_in_lowercase or last_word.endswith(",")


def _append_stripped_span(spans: list[tuple[int, int]], text: str, start: int, end: int) -> None:
    if sentence := text[start:end].lstrip():
        start = end - len(sentence)
        spans.append((start, start + len(sentence.rstrip())))
