"""Search terms: English stems, and bigrams for scripts that are written without spaces."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

from snowballstemmer.english_stemmer import EnglishStemmer  # type: ignore[import-untyped]

from ..._util import word_lists

INDEX_VERSION = 1  # raise it when a record gives other terms than before: stored items are then indexed anew

_UNSPACED = "\u0e00-\u0e7f\u3005\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af"
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_TOKEN = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[{_MARKS}])+)(?:'(?:s|t|d|m|re|ve|ll)\b)?")
_HIRAGANA = re.compile("[\u3041-\u3096]+")
_GRAMMAR = re.compile(
    "を|っ[たて]|[でま]す|[でまな]し|し[たて]|[てで][いるはも]|[いあすれ]る|[なたい]い|[いれ][たて]|[いりし]ま|ませ|せん"
    "|[すた][かねよが]|[かた]ら|まで|けど|[のん][でだ]|だ[っよねと]|こと|[こそど][のれこ]|[のに][はも]|ださ|くだ|さい"
)
_LONE_KANJI = re.compile("(?<![\u3400-\u9fff])[\u3400-\u9fff](?![\u3400-\u9fff])")
_ACCENTS = re.compile("(?<=[a-z])[\u0300-\u036f]+")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_LONGEST = 40

_LISTS = word_lists.load("text/index/terms.toml")
STOP_WORDS = frozenset(_LISTS["stop_words"].split())


def fold(text: str) -> str:
    """`text` without differences of case, width, spacing or the style of quotation marks."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(folded.translate({0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"'}).split())


@lru_cache(maxsize=20_000)
def stem(word: str) -> str:
    """The Snowball stem of a folded English word: "lives", "lived" and "living" all give "live"."""
    return str(EnglishStemmer().stemWord(word))  # a stemmer keeps state, so threads cannot share one


def terms(text: str) -> list[str]:
    """The meaningful terms of `text`, in order and with repeats."""
    return split_terms(text, _bigrams)


def search_terms(text: str) -> list[str]:
    """`terms`, and the pairs of hiragana that may be part of a word, as in うどん or a cat called もち."""
    return split_terms(text, lambda run: _bigrams(run, keeps=lambda pair: not _GRAMMAR.search(pair)))


def has_hiragana(text: str) -> bool:
    return bool(_HIRAGANA.search(text))


def split_terms(text: str, cut: Callable[[str], list[str]]) -> list[str]:
    """The stem of each word that is no stop word, and what `cut` makes of each run that has no spaces."""
    folded = fold(text)
    if not folded.isascii():
        folded = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", folded)))
    found: list[str] = []
    for run, word in _TOKEN.findall(_THOUSANDS.sub("", folded)):
        if run:
            found += cut(run)
        elif word not in STOP_WORDS:
            found.append(stem(word[:_LONGEST]))
    return found


def _bigrams(run: str, keeps: Callable[[str], bool] = lambda _: False) -> list[str]:
    # Pairs of hiragana are mostly grammar, and a kanji that stands alone is often a whole word.
    pairs = [a + b for a, b in pairwise(run)]
    kept = [pair for pair in pairs if not _HIRAGANA.fullmatch(pair) or keeps(pair)]
    return kept + _LONE_KANJI.findall(run) or pairs or [run]


def encode(term: str) -> str:
    """Spell `term` in ASCII, with a last letter that stops a store from stemming or dropping it: "cat" is "catq"."""
    return f"{term}q" if term.isascii() else f"{term.encode().hex()}j"


def index_terms(text: str) -> list[str]:
    """The terms of `text` as both stores index them."""
    return [encode(term) for term in search_terms(text)]


GRAMMAR = frozenset(terms(_LISTS["grammar"]))
