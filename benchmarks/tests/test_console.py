"""The console's benchmark still reaches every page that it times."""

from benchmarks import console


async def test_every_page_is_timed():
    assert (await console.measure("sqlite", 20, repeats=1)).keys() == console.PAGES.keys()
