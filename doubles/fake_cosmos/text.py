"""An English-like analyser and BM25. The service's stop list is longer, and its stemmer finer."""

import math
import re
from collections import Counter
from functools import lru_cache

_STOP_WORDS = """
    0 1 2 3 4 5 6 7 8 9 a about above after again against all also always am an and any anything are as ask at be
    because been before being below best better between both but by came can come could d did do does doing don down
    during each either else ever every few first five for four from get give go goes going gone got had has have
    having he hello help her here hers herself hi him himself his how i if in into is it its itself just keep know
    last let like liked ll look m many may me might more most much must my myself name near need needs never new next
    no nor not nothing now of off often ok okay old on once one only or other our ours out over own please re really
    s said same say second see shall she should since so some something still such sure t take tell than thank thanks
    that the their theirs them then there these they think third this those three through to too try two under until
    up us use used uses using usually ve very want wants was way we well went were what when where which while who
    whom whose why will with without would yes yet you your yours yourself
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())
_SUFFIXES = (
    re.compile(r"(.{2,}i)es|(.{2,}[^sui])s"),
    re.compile(r"(.*[aeiouy].*[^e])ed|(.*[aeiouy].+|..+[aeiouy])ing"),
    re.compile(r"(.{4,}?)(?:ness|ment|ful|ly)|(.{3,}[st])ion"),
    re.compile(r"(.{3,})e|(.+([^aeioulsz\d]))\3"),
)


@lru_cache(maxsize=100_000)
def stem(word):
    if len(word) > 40:
        return word
    for suffix in _SUFFIXES:
        if match := suffix.fullmatch(word):
            word = match[1] or match[2]
    return re.sub(r"(?<=.[^aeiou])y$", "i", word)


def tokens(text):
    """Stems in order. Only spaces and punctuation separate words, so a Japanese sentence is one token."""
    return tuple(stem(word) for word in re.findall(r"[^\W_]+", text.lower()) if word not in STOP_WORDS)


class Text:
    """An analysed property."""

    __slots__ = ("counts", "tokens")

    def __init__(self, value):
        self.tokens = tokens(value) if isinstance(value, str) else ()
        self.counts = dict(Counter(self.tokens))

    def count(self, phrase):
        """How often the tokens occur in a row. A term made of stop words occurs nowhere."""
        if not phrase or phrase[0] not in self.counts:
            return 0
        if len(phrase) == 1:
            return self.counts[phrase[0]]
        return sum(self.tokens[start : start + len(phrase)] == phrase for start in range(len(self.tokens)))


def bm25(text, phrases, documents, words, hits, k1=1.2, b=0.75):
    """Score one text, given the corpus's counts of documents, of words, and of documents with each phrase."""
    score = 0.0
    for phrase, hit in zip(phrases, hits, strict=True):
        if count := text.count(phrase):
            rarity = math.log(1 + (documents - hit + 0.5) / (hit + 0.5))
            length = len(text.tokens) * documents / max(words, 1)
            score += rarity * count * (k1 + 1) / (count + k1 * (1 - b + b * length))
    return score
