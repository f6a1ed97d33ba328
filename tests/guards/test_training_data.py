"""The screen is not trained on its tests."""

import ast
from pathlib import Path

from cosmos_memory_provider.text.index.terms import fold
from cosmos_memory_provider.text.sentences import sentences
from tools import train_screen

from . import test_screen


def test_no_sentence_of_the_screens_tests_is_in_the_training_data():
    def letters(texts):
        found = (text[start:end] for text in texts for start, end in sentences(text))
        return {"".join(filter(str.isalnum, fold(sentence))) for sentence in found} - {""}

    nodes = ast.walk(ast.parse(Path(test_screen.__file__).read_text(encoding="utf-8")))
    tested = letters(node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    trained = letters(text for text, _, _ in train_screen.labelled_sentences())
    assert letters(test_screen.PAIRS[0]) <= tested
    assert len(trained) > 5000
    assert not tested & trained
