"""Runs a small BERT sentence embedder from its safetensors with NumPy, for models that publish no ONNX build.

mem0's environment runs this file too.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]

_AT_ONCE, _MOST_TOKENS = 16, 256


class Bert:
    """Pools by the mean. Like the library, it puts no prefix such as "query:" before a text."""

    def __init__(self, model: str) -> None:
        self.model = model
        self._weights: dict[str, Floats] = {}

    def embed(self, values: Sequence[str]) -> list[Floats]:
        if not self._weights:
            self._load()
        texts = sorted(dict.fromkeys(values), key=len)
        vectors: dict[str, Floats] = {}
        for start in range(0, len(texts), _AT_ONCE):
            batch = texts[start : start + _AT_ONCE]
            vectors.update(zip(batch, self._embed(batch), strict=True))
        return [vectors[text] for text in values]

    def _load(self) -> None:
        from huggingface_hub import hf_hub_download
        from tokenizers import Tokenizer

        config = json.loads(Path(hf_hub_download(self.model, "config.json")).read_text())
        self._layers, self._heads = config["num_hidden_layers"], config["num_attention_heads"]
        self._tokenizer = Tokenizer.from_file(hf_hub_download(self.model, "tokenizer.json"))
        self._tokenizer.enable_truncation(_MOST_TOKENS)
        self._tokenizer.enable_padding()
        data = Path(hf_hub_download(self.model, "model.safetensors")).read_bytes()
        header = 8 + int.from_bytes(data[:8], "little")
        for name, tensor in json.loads(data[8:header]).items():
            if tensor.get("dtype") == "F32":
                start, end = tensor["data_offsets"]
                self._weights[name] = np.frombuffer(data[header + start : header + end], "<f4").reshape(tensor["shape"])

    def _embed(self, texts: list[str]) -> Floats:
        encoded = self._tokenizer.encode_batch(texts)
        ids = np.array([encoding.ids for encoding in encoded])
        mask = np.array([encoding.attention_mask for encoding in encoded], np.float32)
        word, position, kind = (
            self._weights[f"embeddings.{name}_embeddings.weight"] for name in ("word", "position", "token_type")
        )
        x = self._norm(word[ids] + position[: ids.shape[1]] + kind[0], "embeddings")
        for number in range(self._layers):
            layer = f"encoder.layer.{number}"
            x = self._norm(x + self._attention(x, mask, f"{layer}.attention"), f"{layer}.attention.output")
            wide = self._linear(x, f"{layer}.intermediate.dense")
            wide *= 0.5 + 0.5 * np.tanh(wide * (0.797885 + 0.035677 * wide * wide))  # GELU
            x = self._norm(x + self._linear(wide, f"{layer}.output.dense"), f"{layer}.output")
        return (x * mask[..., None]).sum(axis=1) / mask.sum(axis=1, keepdims=True)

    def _attention(self, x: Floats, mask: Floats, name: str) -> Floats:
        query, key, value = (
            self._linear(x, f"{name}.self.{part}").reshape(*mask.shape, self._heads, -1).swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(2, 3) / query.shape[-1] ** 0.5 - 1e4 * (1 - mask[:, None, None])
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
        mixed = shares @ value / shares.sum(axis=-1, keepdims=True)
        return self._linear(mixed.swapaxes(1, 2).reshape(x.shape), f"{name}.output.dense")

    def _linear(self, x: Floats, name: str) -> Floats:
        flat = x.reshape(-1, x.shape[-1]) @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]
        return flat.reshape(*x.shape[:-1], -1)

    def _norm(self, x: Floats, name: str) -> Floats:
        x = (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-12)
        return x * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]
