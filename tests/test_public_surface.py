"""A program written against a release keeps working."""

from pathlib import Path

from .public_surface import promises


def test_every_released_name_signature_flag_and_route_is_still_there():
    released = (Path(__file__).parent / "public_surface.txt").read_text(encoding="utf-8").splitlines()

    assert sorted(set(released) - set(promises())) == []
