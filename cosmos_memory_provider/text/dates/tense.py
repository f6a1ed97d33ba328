"""The tense of an English or Japanese statement, as far as its spelling shows it."""

import re

_VERB = re.compile(
    r"(?P<perfect>(?:'ve|\bha(?:ve|s)(?:n't)?) (?:(?:\w+ly|just|not|never|always|now) )?(?:\w{2,}ed|been|had|known"
    r"|kept|gone|done|taught|driven|eaten|worn|run|held|taken|lost|drunk|spoken|become)\b)"
    r"|(?P<past>\b(?:was|were|did|had)(?:n't)?\b"
    r"|(?:^|\b(?:i|we|he|she|they|user|just|(?:my|our) \w+) )(?:\w+ly )?(?:\w+[^\We]ed|went|got|took|came|left|met"
    r"|ran|saw|ate|made|bought|sold|broke|fell|won|lost|found|began|quit|gave|spent|flew|drove|wrote|taught|became"
    r"|told|said|felt|slept|hurt|sent|paid|swam|grew|learnt|built|heard)\b)|'m\b|'re\b|'ll\b"
    r"|\b(?:am|is|are|will|won't|can|can't|cannot|don't|have|has|need|please)\b"
)
_JA_PAST = re.compile(r"(?:た|(?<![るいな])んだ|いだ)(?:んです|のです|ばかり(?:です)?|ところ(?:です)?)?[よね]?\W*+$")


def tense(folded: str) -> str | None:
    """Whether the main verb, the first in English and the last in Japanese, is "past", "perfect" or neither (None)."""
    if _JA_PAST.search(folded[-40:]):
        return "past"
    verb = _VERB.search(folded)
    return verb.lastgroup if verb else None
