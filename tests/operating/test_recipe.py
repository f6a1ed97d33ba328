"""The recipe "From old chats to a service that you can change": its own file and commands, in real processes."""

import itertools
import json
import os
import re
import socket
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime

import httpx
import pytest

from doubles.exports import chatgpt, said
from doubles.fake_openai import FakeOpenAI, extract_first_person

from ..api.callers import API_KEY, texts
from ..infra.tools import ROOT

RECIPE = (ROOT / "docs/guide/recipes.md").read_text("utf-8").partition("## From old chats")[2].partition("\n## ")[0]
[APP] = re.findall(r"```python\n(.*?)```", RECIPE, re.S)
IMPORT, SERVE, RELEARN, SYNC, SERVE_NEW = re.findall(r"\$ cosmos-memory (.+)", RECIPE)
INSTRUCTIONS = "Note every pet."
LONG_AGO = datetime(2023, 5, 1, tzinfo=UTC)


def extract_pets_if_told_to(request):
    found = extract_first_person(request)
    wanted = [memory for memory in found["memories"] if INSTRUCTIONS in request.text or "dog" not in memory["text"]]
    return found | {"memories": wanted}


class Terminal:
    def __init__(self, folder, model):
        settings = {"OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": "key", "MEMORY_API_KEYS": API_KEY}
        self._options = {"cwd": folder, "env": os.environ | settings | {"PYTHONPATH": str(ROOT)}, "text": True}
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    @contextmanager
    def running(self, command):
        arguments = [sys.executable, "-m", "cosmos_memory_provider", *command.split()]
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **self._options) as process:
            try:
                yield process
            finally:
                process.terminate()
                complaints = process.communicate(timeout=60)[1]
        assert (process.returncode, re.sub(r"(?m)^Queued .*\n", "", complaints)) == (0, ""), command

    def run(self, command):
        with self.running(command) as process:
            process.wait(120)

    @contextmanager
    def serving(self, command):
        with self.running(f"{command} --port {self.port}") as process:
            assert "The API is at" in process.stdout.readline()
            yield


class Client(httpx.Client):
    def __init__(self, port):
        headers = {"Authorization": f"Bearer {API_KEY}"}
        super().__init__(base_url=f"http://127.0.0.1:{port}/v1", headers=headers, trust_env=False, timeout=60)
        self.written, self._wrote, self._stop = [], threading.Event(), threading.Event()

    def call(self, verb, **arguments):
        response = self.post(verb, json=arguments)
        assert response.status_code == 200, response.text
        return response.json()

    def wait_for_a_write(self):
        self._wrote.clear()
        assert self._wrote.wait(60)

    @contextmanager
    def writing(self):
        with ThreadPoolExecutor(1) as pool:
            writer = pool.submit(self._write)
            try:
                yield
            finally:
                self._stop.set()
                writer.result()

    def _write(self):
        """Only a server that is not there is asked again. Any other failure fails the test."""
        for number in itertools.count():
            turn = {"id": str(number), "role": "user", "text": f"Parcel {number} has arrived."}
            while not self._stop.wait(0.1):
                try:
                    self.call("record", user_id="ana", thread_id="parcels", turns=[turn])
                except (httpx.NetworkError, httpx.RemoteProtocolError):
                    continue
                self.written.append(turn["text"])
                self._wrote.set()
                break
            else:
                return


@pytest.fixture
def model():
    with FakeOpenAI() as double:
        double.extraction = extract_pets_if_told_to
        double.reply = {"delete": []}  # asked what restates a forgotten memory
        yield double


def test_import_serve_relearn_and_move_while_a_client_writes(tmp_path, model):
    terminal, app = Terminal(tmp_path, model), tmp_path / "app.py"
    app.write_text(APP)
    chats = [
        chatgpt("home", said("user", "I live in Graz. My dog is called Bruno."), at=LONG_AGO),
        chatgpt("work", said("user", "I work at the observatory."), at=LONG_AGO),
    ]
    with zipfile.ZipFile(tmp_path / "chatgpt.zip", "w") as export:
        export.writestr("conversations.json", json.dumps(chats))

    def memories():
        assert client.call("flush")
        return {memory["text"]: memory["id"] for memory in client.call("memories", user_id="ana")}

    terminal.run(IMPORT)
    with Client(terminal.port) as client, ExitStack() as last_server:
        with client.writing():
            with terminal.serving(SERVE):
                imported = memories()
                assert imported.keys() == {"I live in Graz.", "I work at the observatory."}
                assert "Graz" in client.call("recall", user_id="ana", query="Where do I live?")["text"]
                client.wait_for_a_write()

            app.write_text(APP.replace('instructions=""', f"instructions={INSTRUCTIONS!r}"))
            with terminal.serving(SERVE):
                terminal.run(RELEARN)
                relearned = memories()
                assert relearned.items() > imported.items()
                assert relearned.keys() - imported.keys() == {"My dog is called Bruno."}

                (tmp_path / "new.py").write_text(app.read_text().replace("3-small", "3-large"))
                terminal.run(SYNC)
                client.call("forget", user_id="ana", item_id=relearned.pop("I work at the observatory."))
                client.wait_for_a_write()

            model.models = {"gpt-5.4-mini", "text-embedding-3-large"}  # the old embedder is retired
            terminal.run(SYNC)
            last_server.enter_context(terminal.serving(SERVE_NEW))
            client.wait_for_a_write()

        assert memories() == relearned
        assert "Bruno" in texts(client.call("search", user_id="ana", query="dog", mode="vector"))[0]
        records = client.call("export", user_id="ana")
        assert [
            record["text"] for record in records if record.get("thread_id") == "parcels" and "role" in record
        ] == client.written
        assert "observatory" not in json.dumps(records)
