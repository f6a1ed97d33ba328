"""Cutting text down to size."""


def shortened(text: str, most: int, gap: str = " […] ") -> str:
    """`text`, or if it has more than `most` characters, its start and end with `gap` between them."""
    half = (most - len(gap)) // 2
    return text if len(text) <= most else text[:half] + gap + text[-half:]
