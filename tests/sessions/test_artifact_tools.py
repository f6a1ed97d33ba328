import json

import pytest
from agent_framework import Agent

from cosmos_memory_provider import ArtifactProvider, Artifacts, MissingUserError
from doubles.fakes import ScriptedClient, call

from ..talk import session_of


async def results(bank, *calls, user="ines", **options):
    agent = Agent(ScriptedClient(*calls), context_providers=[ArtifactProvider(bank, **options)])
    response = await agent.run("Go.", session=session_of(user, "s1"))
    return [each.result for message in response.messages for each in message.contents if each.type == "function_result"]


@pytest.mark.parametrize(("scope", "thread_id"), [("user", None), ("thread", "s1")])
async def test_an_agent_saves_lists_and_loads_its_users_files(bank, scope, thread_id):
    await Artifacts(bank, "ines", thread_id="another").save("elsewhere", b"", mime_type="a/b")
    save = call("artifact_save", name="../r.md", text="# 報告", mime_type="text/markdown")
    reads = call("artifact_list"), call("artifact_load", name="../r.md")
    saved, listed, loaded = map(json.loads, await results(bank, save, *reads, scope=scope))
    assert (saved["version"], [each["name"] for each in listed["files"]], loaded["text"]) == (0, ["../r.md"], "# 報告")
    assert (await Artifacts(bank, "ines", thread_id=thread_id).load("../r.md")).mime_type == "text/markdown"

    listed, loaded = await results(bank, *reads, user="omar", scope=scope)
    assert json.loads(listed)["total"] == 0 and "no such file" in loaded
    with pytest.raises(MissingUserError):
        await results(bank, user=None)


async def test_long_files_come_in_pages_and_binary_ones_not_at_all(bank):
    await Artifacts(bank, "ines").save("long", b"a" * 20_000 + b"end", mime_type="text/plain")
    await Artifacts(bank, "ines").save("image", b"\x89PNG", mime_type="image/png")
    loads = [call("artifact_load", name=n, start=at) for n, at in (("long", 0), ("long", 20_000), ("image", 0))]
    first, last, image = map(json.loads, await results(bank, *loads))
    assert (first["next_start"], last["text"], image["bytes"]) == (20_000, "end", 4)
    assert "next_start" not in last and "text" not in image


async def test_the_model_is_told_which_argument_is_wrong(bank):
    [answer] = await results(bank, call("artifact_save", name="a", text="", mime_type="markdown"))
    assert "mime_type must be" in answer


@pytest.mark.parametrize("deleted", ["user", "s1", "another thread"])
async def test_a_run_saves_nothing_once_its_user_or_thread_is_deleted(bank, backend, deleted):
    fact = await bank.remember("ines", "I live in Graz.")

    async def deleting(_):
        await (bank.erase("ines") if deleted == "user" else bank.forget_thread("ines", deleted))
        await bank.forget("ines", fact.id)
        return call("artifact_save", name="walrus", text="walrus")

    [answer] = await results(bank, deleting, scope="thread")
    assert ("failed" not in answer) == ("walrus" in backend.dump()) == (deleted == "another thread")
