"""Who can reach the pages, and from where."""

import asyncio
import re
import signal
import socket
import sys
from subprocess import PIPE

import httpx
import pytest
from fastapi import FastAPI, HTTPException

from cosmos_memory_provider import Artifacts, ConfigurationError, memory_pages
from cosmos_memory_provider.cli import main

from ..marks import on_sqlite
from ..talk import say, texts
from .sites import DANGEROUS, OPERATOR_PAGES, TOKEN, USER_PAGES, Visitor, console_of, links, operator_of, product_of

pytestmark = on_sqlite

CHANGES = ["correct", "pin", "restore", "forget", "forget-thread", "delete-artifact", "erase"]


async def test_without_the_token_every_route_answers_401(bank):
    paths = [*OPERATOR_PAGES, "retry", "style.css", "nowhere", "?token=", "?token=wrong", "?token=é"]
    paths += [f"users/ines/{path}" for path in (*USER_PAGES, *CHANGES, "export", "download")]
    for visitor in (Visitor(console_of(bank)), Visitor(console_of(bank), cosmos_memory_console_1="wrong")):
        for path in paths:
            assert {(await visitor.request(verb, f"/{path}")).status_code for verb in ("GET", "POST")} == {401}, path


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:9000", 200), ("127.0.0.1", 200), ("other.test", 400), ("127.0.0.1.other.test", 400), ("[", 400)],
)
async def test_the_host_must_be_this_machine(bank, host, status):
    visitor = Visitor(console_of(bank), cosmos_memory_console_1=TOKEN)
    assert (await visitor.get("/", headers={"host": host})).status_code == status


async def test_changes_need_our_own_form(bank):
    memory = await bank.remember("ines", "Likes tea")
    operator = await operator_of(bank)
    token = await operator.csrf("/users/ines/data")
    strangers = await (await operator_of(bank)).csrf("/users/ines/data")
    for change in CHANGES:
        action = f"/users/ines/{change}?id={memory.id}"
        assert (await operator.get(action)).status_code == 405
        for csrf, headers in [
            ("", {}),
            (strangers, {}),
            (token, {"origin": "http://127.0.0.1:9000"}),
            (token, {"origin": "null"}),
            (token, {"sec-fetch-site": "same-site"}),
        ]:
            form = {"csrf": csrf, "sure": "yes", "text": "Likes coffee", "pinned": "yes"}
            assert (await operator.post(action, data=form, headers=headers)).status_code == 403
    assert await bank.memories("ines", status=None) == [memory]


@pytest.mark.parametrize("back", ["//other.test", "https://other.test", "../omar/", "memories\r\nX: y"])
async def test_a_form_leads_back_only_to_our_pages(bank, back):
    memory = await bank.remember("ines", "Likes tea")
    action = httpx.URL("/me/pin", params={"id": memory.id, "back": back})
    response = await Visitor(product_of(bank), user="ines").submit(str(action), pinned="yes")
    assert response.url == "http://127.0.0.1/me/?done=pinned"


@pytest.mark.parametrize(("prefix", "start"), [("", "/"), ("/a/b c", "/a/b%20c/"), ("/{team}/memory", "/red/memory/")])
async def test_every_link_stays_under_the_mount(bank, prefix, start):
    await say(bank, "I live in Lisbon.")
    await Artifacts(bank, "ines").save("notes.txt", b"hello", mime_type="text/plain")
    visitor = Visitor(product_of(bank, prefix), user="ines")
    seen, waiting = set(), [start]
    while waiting:
        seen.add(link := waiting.pop())
        response = await visitor.get(link)
        assert link.startswith(start) and response.status_code in (200, 405), link
        assert response.is_error or response.headers["content-security-policy"].startswith("default-src 'none';")
        waiting += set(links(response)) - seen
    assert seen > {start + page for page in USER_PAGES}


async def test_every_page_links_back_to_the_app(bank):
    visitor = Visitor(memory_pages(bank, user_id=lambda _: "ines", home="/chat?a=1&b=2"))
    for path in (*USER_PAGES, "nowhere"):
        assert links(await visitor.get(f"/{path}"), 'class="home"') == ["/chat?a=1&b=2"], path
    assert "Back to the app" not in (await Visitor(product_of(bank), user="ines").get("/me/")).text
    with pytest.raises(ValueError, match="home must start with /"):
        memory_pages(bank, user_id=lambda _: "ines", home="example.com")


async def test_in_fastapi_with_an_async_sign_in(bank):
    async def signed_in(request):
        if "user" not in request.cookies:
            raise HTTPException(403, "Members only")
        return request.app.state.prefix + request.cookies["user"]

    app = FastAPI()
    app.state.prefix = "team:"
    app.mount("/memory", memory_pages(bank, user_id=signed_in))
    memory = await bank.remember("team:ines", "Likes tea")

    assert (await Visitor(app).get("/memory/")).json() == {"detail": "Members only"}
    page = await Visitor(app, user="ines").submit(f"/memory/correct?id={memory.id}", text="Likes coffee")
    assert page.url.path == "/memory/memory" and await texts(bank, "team:ines") == ["Likes coffee"]


async def test_a_person_has_no_way_to_another_or_to_the_operators_pages(bank):
    await say(bank, "I play the oboe and I live in Oslo.", user="omar")
    theirs = await bank.remember("omar", "Plays the oboe")
    await Artifacts(bank, "omar").save("oboe.txt", b"oboe", mime_type="text/plain")
    before = await bank.memories("omar", status=None), await bank.threads("omar")
    visitor = Visitor(product_of(bank, "/{user}"), user="ines")

    for path in ("guidelines", "backlog", "pick?user=omar", "users/omar/", "download?name=oboe.txt"):
        assert (await visitor.get(f"/omar/{path}")).status_code == 404
    for path in (*USER_PAGES, "export", "memory", "forgetting", "forgetting?thread=t1&", "thread?id=t1#"):
        assert "oboe" not in (await visitor.get(f"/omar/{path}?user=omar&id={theirs.id}&left={theirs.id}")).text
    for change in (*CHANGES, "retry"):
        for id in (theirs.id, "t1"):
            await visitor.submit(f"/omar/{change}?id={id}&user=omar", user="omar", text="No", sure="yes", pinned="yes")
    assert (await bank.memories("omar", status=None), await bank.threads("omar")) == before
    for guest in (Visitor(product_of(bank)), Visitor(product_of(bank), user="")):
        assert {(await guest.get(f"/me/{path}")).status_code for path in (*USER_PAGES, "export")} == {401}


async def test_a_person_cannot_release_from_quarantine(bank):
    held = await bank.remember("ines", DANGEROUS)
    old = await bank.remember("ines", "Likes tea")
    await bank.correct("ines", old.id, "Likes coffee")
    visitor = Visitor(product_of(bank), user="ines")

    assert (await visitor.submit(f"/me/correct?id={held.id}", text="Likes jam")).status_code == 409
    assert (await visitor.submit(f"/me/restore?id={held.id}")).status_code == 403
    await visitor.submit(f"/me/restore?id={old.id}")
    assert await texts(bank) == ["Likes tea", "Likes coffee"]
    await visitor.submit(f"/me/forget?id={held.id}")
    assert await texts(bank, status="quarantined") == []


async def test_a_missing_extra_or_a_bad_argument_names_the_fix(bank, monkeypatch, capsys):
    with pytest.raises(TypeError, match="user_id must be a function"):
        memory_pages(bank, user_id="ines")
    with pytest.raises(TypeError, match="must be a str"):
        await Visitor(memory_pages(bank, user_id=lambda _: 0)).get("/")
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(ConfigurationError, match="extra `console`"):
        memory_pages(bank, user_id=lambda _: "ines")
    assert await asyncio.to_thread(main, ["console", "--store", "memory.db"]) == 1
    assert "extra `console`" in capsys.readouterr().err


async def test_a_taken_port_is_explained(bank, backend, capsys):
    await bank.remember("ines", "Likes tea")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = ["console", "--store", str(backend.path), "--no-browser", "--port", str(taken.getsockname()[1])]
        assert await asyncio.to_thread(main, arguments) == 1
    assert "--port" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
async def test_the_command_prints_its_link_and_stops_cleanly(bank, backend, tmp_path):
    await bank.remember("ines", "Likes tea")
    command = [sys.executable, "-m", "cosmos_memory_provider", "console", "--store", backend.path, "--no-browser"]
    process = await asyncio.create_subprocess_exec(*command, stdout=PIPE, stderr=PIPE, cwd=tmp_path)
    try:
        line = await asyncio.wait_for(process.stdout.readline(), 60)
        link = re.search(r"(http://127\.0\.0\.1:\d+)/\?token=[\w-]{43}", line.decode())
        async with httpx.AsyncClient(base_url=link[1], follow_redirects=True, trust_env=False) as client:
            assert (await client.get("/")).status_code == 401
            await client.get(link[0])
            assert "Likes tea" in (await client.get("/users/ines/")).text
            assert (await client.get("/users/ines/export")).status_code == 200
    finally:
        process.send_signal(signal.SIGINT)
        _, errors = await process.communicate()
    assert (process.returncode, errors) == (0, b"")
    assert [event.action for event in await bank.audit("ines")] == ["remember", "export"]
