"""Which words of a turn are the user's own, and which of their clauses are worth remembering."""

import re

from .._util import word_lists
from ..models import Kind
from ..text.index.terms import fold, has_hiragana, terms
from ..text.sentences import around
from ..text.summary import SMALL_TALK
from .changes import Reading

_LISTS = word_lists.patterns("extractors/statements.toml")
HEDGED = re.compile(_LISTS["hedged"])

_BORROWED = re.compile(
    r"(?s:```.*?(?:```|\Z)|~~~.*?(?:~~~|\Z)|\"\"\".*?(?:\"\"\"|\Z)|<(?P<tag>[a-z_]{1,20})>.*?(?:</(?P=tag)>|\Z))"
    r"|^[ \t]{0,8}>.*|^(?:    |\t).*"
    # All that follows "Translate this:" or a letter's opening is someone else's, or about to be.
    rf"|(?s:(?:\b(?<!\bI )(?:{_LISTS['before_pasted_text']})\b|翻訳|要約|添削|校正|以下|メール)"
    r"[^:：\n.。]{0,60}[:：](?![\d/]).*"
    r"|^(?:dear \w|from: |subject: |-{3,} ?(?:forwarded|original)).*"
    r"|(?:以下|次の|この)[^\n。]{0,30}(?:訳|要約|添削|校正)[^\n。]{0,20}[。\n].*"
    r"|\b(?:translate|summari[sz]e|proofread|rewrite) (?:this|the following)[^\n]{0,60}\n.*)",
    re.IGNORECASE | re.MULTILINE,
)
_QUOTED = re.compile(
    r"\"[^\"]{1,2000}\"|“[^“”]{1,2000}”|「[^「」]{1,2000}」|(?<!\w)['‘](?:I|My)\b[^\n]{1,500}?['’](?!\w)"
)
_SPEECH = re.compile(r"\b(?:i|my|me|we|always|never)\b|[.!?。].|です|ます|私|僕|ください", re.IGNORECASE)
_LEAD = re.compile(rf"(?:[-*•] |(?:{_LISTS['lead']})(?:[,:!]? |[,:!]?$)|(?:{_LISTS['lead_ja']})、?)*+", re.IGNORECASE)
_TRAILING_ASK = re.compile(
    r"(?:,| [-–—]|[:—]) ?(?:so |and |but )?(?:what|which|where(?= (?:can|should|do|is))|how|any|can you|could you"
    r"|do you|is there|should)\b[^?]{0,300}\?$|, so (?:please|give|tell|suggest|find|recommend)\b.*",
    re.IGNORECASE,
)

_QUESTION = re.compile(r"\?\W*$|(?:[すんた]か|かな|かしら|っけ|でしょう)[。ね]?$")
_FORGET = re.compile(
    r"^(?:please )?(?:forget|delete|erase|remove|(?:don't|do not|never) (?:remember|store|save|keep|record))\b"
    r"|\byou to (?:forget|delete|erase)\b|忘れて(?!い|ま|し)|[消除]して|覚えないで|記憶しないで"
)
_UNREAL = re.compile(rf"^(?:{_LISTS['supposing']})\b|{_LISTS['unreal']}")
_SCENE = re.compile(rf"^(?:{_LISTS['scene']})\b(?!.* is )|\b(?:ago|said|says|wrote|goes|like)$")
_STANDING = re.compile(
    r"^(?:please |you (?:should|must|can|may) )?"
    r"(?:always|never(?! mind)|call me(?! (?:back|later|at|on|an?|tomorrow)\b)|address me|refer to me)\b|\b"
    r"(?:from (?:now|today|here) on|from today|going forward|in (?:the )?future"
    r"|(?:whenever|every time|each time) (?:i|you))\b|^when(?:ever)? (?:i ask|you)\b.*,|\byou to (?:always|never)\b"
    r"|^(?:can|could|would) you (?:please )?(?:always|never|call me|stop \w+ing)\b"
)
_MANNER = re.compile(
    r"^(?:(?:please|just|today|for now|this week),? |i(?:'d| would)? (?:like|want|prefer|need) you to "
    r"|(?:can|could) you (?:please )?)*(?:(?:answer|reply|respond|speak|talk)(?: to me| only)? "
    r"(?:in|with|using|briefly|\w+ly)\b|(?:keep|make) (?:your |the |all |my )?(?:answers|replies|responses"
    r"|explanations|it (?:short|brief|simple))\b|be (?:more )?(?:brief|concise|direct|formal|casual|blunt)\b"
    r"|stop (?:\w+ing)\b|(?:(?:don't|do not) )?(?:use|avoid|skip|hide|include|give me|add) (?:\w+ ){0,2}"
    rf"(?:{_LISTS['answer_feature']})\b|(?:don't|do not) (?:ever|call me|apologi[sz]e)\b)"
    r"|^(?:[\w ]{1,20}, )?i(?:'d)? (?:prefer|like|want)\b.*\b(?:answers|replies|responses|explanations|bullet points)\b"
)
_THIS_ONCE = re.compile(r"\b(?:this|that) (?:one|question|e-?mail|message)|\bto (?:this|that|him|her|them)\b")
_ABOUT_THE_USER = re.compile(r"(?:[\w ]{1,20}, |from now on )?(?:i|we|my)\b")
_ONLY_AN_OPENING = re.compile(r"[\w ]*(?: on|forward|future)|when\w* [^,]*")  # "from now on", with no request yet
_JA_REQUEST = re.compile(
    r"(?:ください|下さい|[てで]ほしい(?:です)?|お願い(?:いた)?します|[てで]ね?|[てで]くれ|ること)[。!]?$"
)
_JA_STANDING = re.compile(_LISTS["ja_standing"])
_FIRST_PERSON = re.compile(rf"(?:(?:(?:{_LISTS['before_subject']}),? )?)(?:(?:i|we)(?:'\w+)?|im|my|our) ")
_ABOUT_THE_TASK = re.compile(
    r"^(?:i|we)(?:'m|'re|'ve| am| are| was| have| do| did)?"
    rf"(?: (?:just|really|also|still|only|not|don't|didn't|can't|been))* (?:{_LISTS['task_talk']})\b"
    r"|\b(?:you|your)\b"
    r"|^i(?: do not| don't)? (?:think|guess|believe|suppose|feel like) (?!(?:that |maybe )?(?:i|my|we)\b)"
    r"|^(?:i|we)\S* (?:\S+ ){1,2}(?:it|that|this|them|those|these|so)(?: one| out| now| again| too)?\W*$"
    rf"|^my (?:next |first |other )?(?:{_LISTS['task_thing']})\b"
)
_NAMES_SOMETHING = re.compile(r" (?!OK)[A-Z][a-z]")
_PAST = re.compile(
    rf"\b(?:i|we|(?:my|our) \w+) (?:(?:just|\w+ly|also|once) )?(?:{_LISTS['past_verb']})\b"
    r"|(?:た|んだ)(?:んです)?[よね]?\W*$"
)
_LASTING_CHANGE = re.compile(_LISTS["lasting_change"])
_JA_ENDING = re.compile(
    r"(?:です|ます|ません|ました|でした|[てで]い?る|ない|[だた]|好き|嫌い|苦手|在住|出身)"
    r"(?:よ|ね|が|けど|し|ので)?\W*$|(?:[てで]いて|ており|で|なので)、?$"
)
_JA_OWN = re.compile(_LISTS["ja_own"])
_JA_NOT_OWN = re.compile(_LISTS["ja_not_own"])


def own_words(text: str) -> list[str]:
    """The stretches of `text` around whatever is fenced, quoted as speech or pasted."""
    spans = [match.span() for match in _BORROWED.finditer(text)]
    spans += [match.span() for match in _QUOTED.finditer(text) if _SPEECH.search(match[0][1:-1])]
    return [piece for piece in around(text, spans) if piece.strip()]


def trimmed(clause: str) -> str:
    """`clause` without the greeting or link before it, or the question tacked on after it."""
    lead = _LEAD.match(clause)
    return _TRAILING_ASK.sub("", clause[lead.end() if lead else 0 :]).strip().rstrip(",;、")


def sets_the_scene(clause: str) -> bool:
    """Whether `clause` governs the one after it: "Next week,", "If I win,", "Bo said,"."""
    text = fold(clause)
    if has_hiragana(text):
        return not kind_of(clause)
    return bool(_SCENE.search(text) or _FORGET.search(text) or (_UNREAL.search(text) and not _FIRST_PERSON.match(text)))


def kind_of(clause: str, *, is_asked: bool = False) -> Kind | None:
    """The kind of memory that `clause` makes, or None if it is no statement about the user or standing request.

    With `is_asked`, the user wants it remembered, so it may be about anything.
    """
    text = fold(clause)
    if _FORGET.search(text):
        return None
    if _is_standing_request(text):
        return "procedural"
    if _QUESTION.search(text) or _UNREAL.search(text):
        return None
    if has_hiragana(text) and not _FIRST_PERSON.match(text):
        stated = _JA_ENDING.search(text) and (_JA_OWN.search(text) or Reading.of(clause).values)
        own = stated and not _JA_NOT_OWN.search(text)
    else:
        spelled = clause.replace(" IT", " I.T")  # or "I work in IT" would end in "it"
        own = (_FIRST_PERSON.match(text) or Reading.of(clause).values) and not _ABOUT_THE_TASK.search(fold(spelled))
    if not (own or is_asked) or not (set(terms(text)) - SMALL_TALK or _NAMES_SOMETHING.search(clause)):
        return None
    return "episodic" if _PAST.search(text) and not _LASTING_CHANGE.search(text) else "fact"


def _is_standing_request(text: str) -> bool:
    if _JA_REQUEST.search(text) and not re.search("[てで]いて$|[^いん]で$", text):
        return bool(_JA_STANDING.search(text))
    if _QUESTION.search(text) and not re.match("(?:can|could|would) you ", text):
        return False
    if _MANNER.match(text):
        return not _THIS_ONCE.search(text)
    if _ABOUT_THE_USER.match(text) and not re.search(r"\byour?\b", text):
        return False
    return bool(_STANDING.search(text)) and len(terms(text)) > 1 and not _ONLY_AN_OPENING.fullmatch(text)
