"""Runs in mem0's own environment: reads conversations as JSON from one file, and writes what mem0 finds to another."""

import json
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

MODEL = "Xenova/all-MiniLM-L6-v2"
NOWHERE = "http://127.0.0.1:9/v1"  # mem0 builds a chat client, though `infer=False` never calls it


def open_memory(folder: str, stop_words: Sequence[str], threads: int) -> Any:
    from fastembed import SparseTextEmbedding, TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from mem0 import Memory

    if MODEL not in {known["model"] for known in TextEmbedding.list_supported_models()}:
        TextEmbedding.add_custom_model(MODEL, PoolingType.MEAN, True, sources=ModelSource(hf=MODEL), dim=384)
    vectors = {"path": f"{folder}/qdrant", "embedding_model_dims": 384, "on_disk": True}
    memory = Memory.from_config(
        {
            "embedder": {"provider": "fastembed", "config": {"model": MODEL, "embedding_dims": 384}},
            "vector_store": {"provider": "qdrant", "config": vectors},
            "llm": {"provider": "openai", "config": {"api_key": "unused", "openai_base_url": NOWHERE}},
            "history_db_path": f"{folder}/history.db",
        }
    )
    # mem0 silently does without keywords if it cannot download its BM25 "model", which is only a list of stop words.
    bm25 = SparseTextEmbedding("Qdrant/bm25", specific_model_path=folder, stopwords=set(stop_words))
    memory.vector_store._bm25_encoder = bm25
    memory.embedding_model.dense_model = TextEmbedding(MODEL, threads=threads)  # as many as ours has
    return memory


def answer(memory: Any, question: str, limit: int) -> dict[str, Any]:
    began, cpu = time.perf_counter(), time.process_time()
    found = memory.search(question, filters={"user_id": "user"}, top_k=limit, threshold=0.0)
    took = {"seconds": time.perf_counter() - began, "cpu": time.process_time() - cpu}
    return {"ranked": [result["metadata"]["message"] for result in found["results"]]} | took


def main(source: str, target: str) -> None:
    task, answers = json.loads(Path(source).read_text(encoding="utf-8")), []
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(
            MEM0_TELEMETRY="False", MEM0_DIR=home, ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1"
        )
        os.environ.pop("OPENROUTER_API_KEY", None)
        for number, conversation in enumerate(task["conversations"]):
            print(f"mem0: conversation {number + 1} of {len(task['conversations'])}", file=sys.stderr, flush=True)
            memory = open_memory(f"{home}/{number}", task["stop_words"], task["threads"])
            for id, text in conversation["messages"]:
                memory.add(text, user_id="user", metadata={"message": id}, infer=False)
            answers.append([answer(memory, question, task["limit"]) for question in conversation["questions"]])
            memory.vector_store.client.close()
        from mem0 import __version__
    Path(target).write_text(json.dumps({"version": __version__, "answers": answers}))


if __name__ == "__main__":
    main(*sys.argv[1:])
