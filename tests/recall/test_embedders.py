"""One text that cannot be embedded harms only itself, and an embedder's limits are told once."""

import pytest

from cosmos_memory_provider import LocalEmbedder
from doubles.fakes import WordEmbedder

from ..talk import handed
from .history import EXCERPTS_ONLY, chores, found, tell


class Choosy(WordEmbedder):
    def __init__(self, fault):
        super().__init__()
        self.fault, self.refused = fault, 0

    def vector(self, text):
        if "gnome" not in text:
            return super().vector(text)
        self.refused += 1
        if self.fault == "rejects":
            raise ValueError(text)
        return [float("nan")] * self.dimensions if self.fault == "nan" else [1.0] * 3


@pytest.mark.parametrize("fault", ["rejects", "nan", "size"])
async def test_the_rest_of_a_batch_is_embedded_and_the_run_goes_on(open_bank, fault, caplog):
    bank = open_bank(policy=EXCERPTS_ONLY, embedder=(embedder := Choosy(fault)))
    await tell(bank, *chores(3), "The key is under the gnome.", "Pelicans nest on the pier.")
    refused = embedder.refused
    await bank.sweep()
    await bank.flush(10)

    assert embedder.refused == refused
    assert await found(bank, "pelicans nest", mode="vector", limit=1) == ["Pelicans nest on the pier."]
    assert "under the gnome" in await handed(bank, "What is under the gnome?")
    assert "gnome" not in caplog.text


@pytest.mark.parametrize(("model", "warnings"), [("all-MiniLM-L6-v2", 1), ("multilingual", 0)])
async def test_text_that_the_embedder_cannot_read_is_reported_once(open_bank, caplog, model, warnings):
    bank = open_bank(policy=EXCERPTS_ONLY, embedder=WordEmbedder(model=model))
    await tell(bank, "猫の名前はもちです。")
    await tell(bank, "犬も飼っています。")

    assert caplog.text.count("knows only English") == warnings


@pytest.mark.parametrize("variable", [None, "XDG_CACHE_HOME", "FASTEMBED_CACHE_PATH"])
async def test_a_local_model_is_kept_outside_the_temporary_folder(monkeypatch, tmp_path, variable):
    def note(self, name, cache_dir, threads):
        raise LookupError(define_cache_dir(cache_dir))

    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    from fastembed.common.utils import define_cache_dir

    monkeypatch.setattr("fastembed.TextEmbedding.__init__", note)
    for name in ("XDG_CACHE_HOME", "FASTEMBED_CACHE_PATH"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "USERPROFILE", *filter(None, [variable])):
        monkeypatch.setenv(name, str(tmp_path))

    with pytest.raises(LookupError) as raised:
        await LocalEmbedder("BAAI/bge-small-en").get_embeddings(["Hello."])

    folders = {None: ".cache/fastembed", "XDG_CACHE_HOME": "fastembed", "FASTEMBED_CACHE_PATH": ""}
    assert raised.value.args == (tmp_path / folders[variable],)
