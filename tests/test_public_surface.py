"""A program written against a release keeps working."""

from pathlib import Path

from .public_surface import promises


def test_every_released_name_signature_flag_and_route_is_still_there():
    released = (Path(__file__).parent / "public_surface.txt").read_text(encoding="utf-8").splitlines()
    kept = set(promises())

    assert [line for line in released if not kept & {line, line.removesuffix(" (required)")}] == []
