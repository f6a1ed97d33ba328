"""`cosmos-memory serve` as a real process: its keys, Entra tokens from a loopback issuer, and schemathesis."""

import json
import socket
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from ..cli.trying import run  # noqa: F401
from ..infra import tools
from .callers import API_KEY, server, texts

AUDIENCE = "11111111-2222-3333-4444-555555555555"
EXAMPLES = 15


class Issuer(ThreadingHTTPServer):
    """Publishes a signing key as Entra does, and issues tokens."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Documents)
        self.root, self.key, self.is_down = (
            f"http://127.0.0.1:{self.server_port}",
            rsa.generate_private_key(65537, 2048),
            False,
        )
        self.url, self.fetches = f"{self.root}/tenant/v2.0", 0
        self.options = ["--entra-issuer", self.url, "--entra-audience", AUDIENCE]

    def token(self, key=None, algorithm="RS256", kid="one", **changes):
        claims = {"iss": self.url, "aud": AUDIENCE, "exp": time.time() + 600, "oid": "ana", "scp": "memory"} | changes
        claims = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(claims, self.key if key is None else key, algorithm, {"kid": kid})


class Documents(BaseHTTPRequestHandler):
    def do_GET(self):
        issuer = self.server
        if self.path == "/keys":
            issuer.fetches += 1
            key = jwt.algorithms.RSAAlgorithm.to_jwk(issuer.key.public_key(), as_dict=True)
            document = {"keys": [key | {"kid": "one", "use": "sig"}]}
        else:
            document = {"issuer": issuer.url, "jwks_uri": f"{issuer.root}/keys"}
        is_known = self.path.endswith(("/keys", "/v2.0/.well-known/openid-configuration"))
        self.send_response(503 if issuer.is_down else 200 if is_known else 404)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def issuer():
    with Issuer() as issuer:
        threading.Thread(target=issuer.serve_forever, args=[0.02]).start()
        yield issuer
        issuer.shutdown()


def post(process, token, verb, **arguments):
    headers = {"Authorization": f"Bearer {token}".strip()}
    return httpx.post(f"{process.url}/v1/{verb}", json=arguments, headers=headers, trust_env=False, timeout=60)


def test_one_command_serves_sqlite_on_loopback_and_what_it_took_outlives_it(tmp_path):
    with server(tmp_path, keys="") as first:
        made = first.stdout.readline().split()[-1]
        turns = [{"role": "user", "text": "I live in Graz."}]
        assert first.url.startswith("http://127.0.0.1:")
        assert post(first, made, "record", user_id="ana", thread_id="t1", turns=turns).status_code == 200
        assert [post(first, key, "users").status_code for key in ("", made[:-1], API_KEY)] == [401] * 3
    assert (first.returncode, made in first.log, "Graz" in first.log) == (0, False, False)

    with server(tmp_path, keys=f"{API_KEY}, {API_KEY}-next") as second:
        assert texts(post(second, API_KEY, "memories", user_id="ana").json()) == ["I live in Graz."]
        assert [post(second, key, "users").status_code for key in (f"{API_KEY}-next", made)] == [200, 401]
        assert (
            httpx.post(f"{second.url}/v1/users", headers={"Authorization": b"Bearer \xff"}, trust_env=False).status_code
            == 401
        )


def test_entra_tokens(tmp_path, issuer):
    def app(*roles):
        return issuer.token(scp=None, roles=roles)

    operator, reader = (role["value"] for role in json.loads((tools.ROOT / "infra/api/roles.json").read_text()))
    refused = [
        "not.a.token",
        issuer.token(exp=time.time() - 600),
        issuer.token(exp=None),
        issuer.token(nbf=time.time() + 600),
        issuer.token(aud="another app"),
        issuer.token(aud=None),
        issuer.token(iss=f"{issuer.root}/other/v2.0"),
        issuer.token(oid=None),
        issuer.token(scp=None),  # as an ID token is, and any app's without a role
        issuer.token(rsa.generate_private_key(65537, 2048)),
        issuer.token(kid="unknown"),
        issuer.token("", "none"),
        issuer.token("a shared secret of at least 32 bytes", "HS256"),
        app("Another.Role"),
    ]
    with server(tmp_path, *issuer.options) as process:
        issuer.is_down = True
        assert post(process, issuer.token(), "memories").status_code == 503
        assert post(process, API_KEY, "users").status_code == 200
        issuer.is_down, issuer.fetches = False, 0

        assert post(process, issuer.token(), "remember", text="Likes tea").status_code == 200
        assert post(process, issuer.token(oid="ben"), "memories").json() == []
        assert post(process, issuer.token(oid="ben", roles=[operator]), "users").status_code == 403
        assert [post(process, token, "memories").status_code for token in refused] == [401] * len(refused)
        assert post(process, app(reader), "users").json() == ["ana"]
        assert post(process, app(reader), "erase", user_id="ana").status_code == 403
        assert post(process, app(reader, operator), "erase", user_id="ana").status_code == 200
    assert issuer.fetches == 1 and "eyJ" not in process.log


def test_a_wrong_set_up_names_the_fix_and_creates_nothing(run, issuer, monkeypatch, tmp_path):  # noqa: F811
    def refusal(*options, keys=""):
        monkeypatch.setenv("MEMORY_API_KEYS", keys)
        status, output = run("serve", "--store", "memory.db", *options)
        assert status == 1
        return output

    entra = ["--entra-audience", AUDIENCE, "--entra-issuer"]
    assert "set MEMORY_API_KEYS" in refusal("--host", "127.0.0.2")
    assert "at least 16" in refusal(keys=f"{API_KEY},short")
    assert "both" in refusal("--entra-issuer", issuer.url)
    assert "https://" in refusal(*entra, "tenant")
    assert "could not be read" in refusal(*entra, issuer.root)
    assert "one tenant" in refusal(*entra, f"{issuer.root}/common/v2.0")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in refusal("--port", taken.getsockname()[1])
    assert list(tmp_path.iterdir()) == []


def schemathesis(process, folder, document, *options):
    """The bank refuses more than a schema can say, such as an id that names nothing, so that one check is left out."""
    (folder / "openapi.json").write_text(json.dumps(document))
    done = tools.run(
        *(sys.executable, "-m", "schemathesis.cli", "run", "openapi.json", "--url", process.url, "--seed", 1),
        *("--header", f"Authorization: Bearer {API_KEY}", "--exclude-checks", "positive_data_acceptance", *options),
        cwd=folder,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_schemathesis_finds_nothing(tmp_path):
    with server(tmp_path) as process:
        document = httpx.get(f"{process.url}/openapi.json", trust_env=False).json()
        schemathesis(process, tmp_path, document, "--phases", "coverage")

        # Random owners and namespaces are refused at the door, so the rest of each body is tried on one user.
        del document["paths"]["/v1/erase"]
        for name, schema in document["components"]["schemas"].items():
            if name.endswith("Request") and "user_id" in (fields := schema["properties"]):
                fields |= {"user_id": {"const": "ana"}, "namespace": {"const": None}}
                fields.pop("space", None)
                schema["required"] = ["user_id", *schema.get("required", ())]
        schemathesis(
            process, tmp_path, document, "--phases", "fuzzing", "--mode", "positive", "--max-examples", EXAMPLES
        )
    assert "Traceback" not in process.log
