"""Normalizes emoticons to emoji, and maps emoji to synonyms for vocabularies that lack them."""

import re

from .prefilter import Edit, build_char_class, define_normalizer

_EMOJI_BY_WORD = {
    "terrible": "😡😠🤬👿😤💢🖕👎💩🤮🤢🗑🚮🚫⛔❌😾🤡🤥🐀🪳🙅📉",
    "disappointed": "😞😔😟😕🙁☹😣😖😫😩😢😭😥😓😰😨😱😧😦😒🙄🤦💔😿🥱😴😬🤕🤒😪😵🥴🫠🫣🥀🙃",
    "okay": "😐😑😶🤷🤔🫤🤨",
    "good": "🙂☺😊😉😌👍👌✅✔☑🆗😎🤗💪🙏😛😜😝🤪😇🤠🤓🤝🤙🤘🤟✌🫡🌞🌈🌹🌸🌺🌻🌷💐🍀",
    "excellent": "😀😃😄😁😆🤩🥳🎉🎊👏🙌💯🏆🥇🔝😋🤤🤌😺😸😹🎖🏅👑💎🚀🥂🍾✨💫🌟🔥",
    "love": "😍🥰😘😻❤♥♡🧡💛💚💙💜🤍🩷💕💞💓💗💖💘💝❣🫶😙😗😚😽💋💟💌🤎🩵🖤🫰",
}
FALLBACK_TOKENS = {emoji: word for word, group in _EMOJI_BY_WORD.items() for emoji in group}

_EMOJI_BY_MOUTH = {
    **dict.fromkeys(")]", "🙂"),
    **dict.fromkeys("([c", "🙁"),
    **dict.fromkeys("/\\s", "😕"),
    "d": "😀",
    "|": "😐",
    "@": "😡",
}
_NOSES = "'o^-"
# No letter or digit follows an emoticon, which excludes `http://`, `note:(1)` and `pros:durable`.
_NOSE_AND_MOUTH = rf"[{re.escape(_NOSES)}]?(\)++|\(++|d++|[\]\[/\\|@cs])(?![\w/\\])"
# A search for a literal prefix is several times faster than one for a character class.
_SIDEWAYS_EMOTICONS = {eyes: re.compile(eyes + _NOSE_AND_MOUTH) for eyes in ":;="}
_EMOJI_BY_EMOTICON = {"</3": "💔", "<3": "❤", "^_^": "😊", "^^": "😊", "-_-": "😒", "t_t": "😭"}
_QUANTITY_UNIT = (
    r"(?:(?:sec|min|h|hr|wk|mo|mth|yr|star|lb)s?|ft|feet|oz|[kcm]?[mg]|[mg]b|(?:second|minute|hour"
    r"|day|night|week|month|year|use|time|charge|mile|washe|inche|jour|semaine|heure|an|día|dia"
    r"|semana|hora|año|ano)s|std|stunden|tagen?|wochen|monaten?|mois|meses|ore|giorni|mesi|uur)"
)
_UPRIGHT_EMOTICON = re.compile(
    rf"<(?=3(?:[0-24-9]|[.,]\d|[%°$€]| ?{_QUANTITY_UNIT}\b))"
    r"|</?3(?![\w.,]?\d)|\^_?\^|-_-|t_t\b"
)


@define_normalizer(("[:;=]", build_char_class(*_NOSES, *_EMOJI_BY_MOUTH)))
def replace_sideways_emoticons(text: str) -> list[Edit]:
    """Replace `:-(` with 🙁, and so on."""
    text = text.lower()
    return sorted(
        (*match.span(), _EMOJI_BY_MOUTH[match[1][0]])
        for eyes, pattern in _SIDEWAYS_EMOTICONS.items()
        if eyes in text
        for match in pattern.finditer(text)
    )


@define_normalizer(("<", "[/3]"), (r"[\^\-t]", r"[\^_]"))
def replace_upright_emoticons(text: str) -> list[Edit]:
    """Replace `<3` with ❤, `^_^` with 😊, and so on. `<3 hrs` becomes `under 3 hrs`."""
    matches = _UPRIGHT_EMOTICON.finditer(text.lower())
    return [(*match.span(), _EMOJI_BY_EMOTICON.get(match[0], " under ")) for match in matches]
