"""Runs in mem0's own environment: reads a task as JSON from one file, and writes the result to another."""

import json
import os
import runpy
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

Json = dict[str, Any]

MODEL = "Xenova/all-MiniLM-L6-v2"
NOWHERE = "http://127.0.0.1:9/v1"  # mem0 builds a chat client even if it never calls it


def open_memory(folder: str, task: Json) -> Any:
    from fastembed import SparseTextEmbedding, TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from mem0 import Memory

    if MODEL not in {known["model"] for known in TextEmbedding.list_supported_models()}:
        TextEmbedding.add_custom_model(MODEL, PoolingType.MEAN, True, sources=ModelSource(hf=MODEL), dim=384)
    vectors = {"path": f"{folder}/qdrant", "embedding_model_dims": 384, "on_disk": True}
    chat = {"api_key": os.environ.get("BENCHMARK_API_KEY", "unused"), "openai_base_url": task.get("url", NOWHERE)}
    memory = Memory.from_config(
        {
            "embedder": {"provider": "fastembed", "config": {"model": MODEL, "embedding_dims": 384}},
            "vector_store": {"provider": "qdrant", "config": vectors},
            "llm": {"provider": "openai", "config": chat | {"model": task.get("model")}},
            "history_db_path": f"{folder}/history.db",
        }
    )
    # mem0 silently does without keywords if it cannot download its BM25 "model", which is only a list of stop words.
    bm25 = SparseTextEmbedding("Qdrant/bm25", specific_model_path=folder, stopwords=set(task["stop_words"]))
    memory.vector_store._bm25_encoder = bm25
    if task.get("embedder"):
        bert = runpy.run_path(str(Path(__file__).parents[1] / "bert.py"))["Bert"](task["embedder"])
        memory.embedding_model.dense_model = SimpleNamespace(embed=lambda text: bert.embed([text]))
    else:
        memory.embedding_model.dense_model = TextEmbedding(MODEL, threads=task["threads"])  # as many as ours has
    return memory


def results(memory: Any, question: str, limit: int) -> list[Json]:
    return memory.search(question, filters={"user_id": "user"}, top_k=limit, threshold=0.0)["results"]


def rank(task: Json, home: str) -> Json:
    """Store each conversation's messages as they are, and time a search for each of its questions."""
    from mem0 import __version__

    answers: list[list[Json]] = []
    for number, conversation in enumerate(task["conversations"]):
        print(f"mem0: conversation {number + 1} of {len(task['conversations'])}", file=sys.stderr, flush=True)
        memory = open_memory(f"{home}/{number}", task)
        for id, text in conversation["messages"]:
            memory.add(text, user_id="user", metadata={"message": id}, infer=False)
        answers.append([])
        for question in conversation["questions"]:
            began, cpu = time.perf_counter(), time.process_time()
            found = results(memory, question, task["limit"])
            took = {"seconds": time.perf_counter() - began, "cpu": time.process_time() - cpu}
            answers[-1].append({"ranked": [result["metadata"]["message"] for result in found]} | took)
        memory.vector_store.client.close()
    return {"version": __version__, "answers": answers}


def learn(task: Json, home: str) -> Json:
    """Have mem0 extract from each batch with its own prompts, as if it ran on that batch's date."""
    from mem0 import __version__
    from mem0.configs import prompts

    memory, used = open_memory(task["folder"], task), []
    memory.llm.client = memory.llm.client.with_options(timeout=task["patience"])
    memory.llm.config.response_callback = lambda llm, response, request: used.append(response.usage.prompt_tokens)
    for batch in task["batches"]:
        # Only the hosted mem0 takes a timestamp. This one reads "yesterday" against the system's date.
        prompts._resolve_dates = lambda *_, day=batch["at"][:10]: (day, day)
        memory.add(batch["messages"], user_id="user", metadata={"created_at": batch["at"]})
    memory.vector_store.client.close()
    return {"version": __version__, "calls": len(used), "prompt_tokens": sum(used)}


def search(task: Json, home: str) -> list[list[str]]:
    """For each question, what `learn` stored, as dated lines, best first."""
    memory = open_memory(task["folder"], task)
    found = [results(memory, question, task["limit"]) for question in task["questions"]]
    memory.vector_store.client.close()
    return [[f"{result['created_at'][:10]}: {result['memory']}" for result in ranked] for ranked in found]


def main(verb: str, source: str, target: str) -> None:
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(
            MEM0_TELEMETRY="False", MEM0_DIR=home, ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1"
        )
        os.environ.pop("OPENROUTER_API_KEY", None)
        result = {"rank": rank, "learn": learn, "search": search}[verb](json.loads(Path(source).read_bytes()), home)
    Path(target).write_text(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
