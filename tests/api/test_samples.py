"""The TypeScript and C# samples, compiled and run against a real server."""

import shutil
from pathlib import Path

import pytest

from ..infra.tools import ROOT, program, run
from .callers import API_KEY, server

# The sample needs no package, and these keep the SDK from asking any service for one, or for updates.
OFFLINE = {
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "true",
    "DOTNET_GENERATE_ASPNET_CERTIFICATE": "false",
}
NO_SOURCES = "<configuration><packageSources><clear /></packageSources></configuration>"


def typescript(folder):
    types = Path(program("tsc")).resolve().parents[2] / "@types"
    return run(program("tsc"), "--typeRoots", types, cwd=folder), [program("node"), folder / "dist" / "main.js"]


def csharp(folder):
    (folder / "nuget.config").write_text(NO_SOURCES)
    options = ["--output", "bin", "--disable-build-servers", "-warnaserror", "-p:NuGetAudit=false"]
    built = run(program("dotnet"), "build", *options, cwd=folder, DOTNET_CLI_HOME=str(folder.parent), **OFFLINE)
    return built, [program("dotnet"), folder / "bin" / "Sample.dll"]


@pytest.mark.parametrize("build", [typescript, csharp])
def test_a_sample_remembers_one_user_and_not_another(tmp_path, build):
    leftovers = shutil.ignore_patterns("bin", "obj", "dist", "node_modules")
    built, command = build(shutil.copytree(ROOT / "samples" / build.__name__, tmp_path / "sample", ignore=leftovers))
    assert built.returncode == 0, built.stdout + built.stderr

    def say(user, message, token=API_KEY):
        return run(*command, user, message, cwd=tmp_path, MEMORY_API_URL=process.url, MEMORY_API_TOKEN=token)

    with server(tmp_path) as process:
        runs = [say("ana", "I am vegetarian."), say("ana", "What should I cook?"), say("ben", "What should I cook?")]
        refused = say("ana", "Hello.", "another key")

    assert [(done.returncode, done.stderr) for done in runs] == [(0, "")] * 3
    assert ["vegetarian" in done.stdout for done in runs[1:]] == [True, False]
    assert refused.returncode and "401" in refused.stderr and "Bearer" in refused.stderr
