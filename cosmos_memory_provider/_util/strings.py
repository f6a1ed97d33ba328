"""Wording a count, and cutting text down to size."""


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"


def shortened(text: str, most: int, gap: str = " […] ") -> str:
    """`text`, or if it has more than `most` characters, its start and end with `gap` between them."""
    half = (most - len(gap)) // 2
    return text if len(text) <= most else text[:half] + gap + text[-half:]
