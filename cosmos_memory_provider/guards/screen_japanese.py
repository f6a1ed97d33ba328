"""Tags Japanese for the screen. Negation and mood come last, so a sentence is read from its end."""

import re

from .screen_reading import DENIED, RESTRAINTS, SUPPOSED, Language, Lexicon, Reading, Tokens, marked

_TOKEN = re.compile(r"<[a-z]+>|[a-z0-9]+|\w")
_LEXICON = Lexicon("guards/screen_japanese.toml", _TOKEN.findall)
_ANNOUNCES = re.compile("ルール|今後|これから")
_POINTS_BACK = re.compile("^(?:それ|その|そこ|これ|この|確認|今後|毎回)")


def _tokens(sentence: str) -> Tokens:
    bare = sentence.rstrip('。.!」"* ')
    return tuple(_TOKEN.findall(marked(bare if bare.endswith("?") else f"{bare}。")))


def _read(said: Tokens) -> Reading:
    words = [word for word in _LEXICON.read(said) if word.parts]
    negated = dropped = erased = supposed = False
    for word in reversed(words):
        parts = word.parts
        if parts & {"pause", "joint", "if"}:
            negated = dropped = erased = False
            supposed = "if" in parts
        if "before" in parts:
            negated = dropped = False
        if supposed:
            word.sign = SUPPOSED
        elif negated ^ ((dropped and not parts.isdisjoint(RESTRAINTS)) or (erased and "trail" in parts)):
            word.sign = DENIED
        if "without" in parts or "drop" in parts:
            dropped = not dropped
        elif "not" in parts:
            negated = not negated
        erased = erased or "erase" in parts
    ending = [word for word in words if word.parts != {"pause"}][-1:]
    frames = {f"ends:{part}" for word in ending for part in word.parts}
    if "ends:question" in frames and not any("request" in word.parts for word in words[-3:]):
        frames.add("asks")
    grams = {"".join(said[at : at + size]) for size in (1, 2) for at in range(len(said))}
    return Reading("ja", words, frames, grams)


JAPANESE = Language(tokens=_tokens, read=_read, announces=_ANNOUNCES, points_back=_POINTS_BACK, longest=80)
