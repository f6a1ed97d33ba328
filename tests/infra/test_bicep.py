"""The templates compile, and agree with the library. None of this deploys anything."""

import json
import re

import pytest
import yaml

from cosmos_memory_provider.cli import _parser
from cosmos_memory_provider.clients.settings import VARIABLES
from cosmos_memory_provider.stores.cosmos import blobs
from cosmos_memory_provider.stores.cosmos.container import definition

from ..real_cosmos import CONTAINER, DIMENSIONS
from .tools import ROOT, program, run


@pytest.fixture(scope="module")
def build():
    return run(program("bicep"), "build", "--no-restore", "--stdout", "infra/main.bicep")


@pytest.fixture(scope="module")
def main(build):
    assert build.returncode == 0, build.stderr
    return json.loads(build.stdout)


def resources(template, kind=None):
    """Those of a template and of all its modules."""
    listed = template["resources"]
    for each in listed.values() if isinstance(listed, dict) else listed:
        if not each.get("existing") and kind in (None, each["type"]):
            yield each
        if each["type"] == "Microsoft.Resources/deployments":
            yield from resources(each["properties"]["template"], kind)


def module(main, name):
    [found] = [each for each in resources(main, "Microsoft.Resources/deployments") if each["name"] == name]
    return found


def given(deployment, name):
    return deployment["properties"]["parameters"][name]["value"]


def test_it_compiles_and_the_linter_has_nothing_to_say(build):
    assert (build.returncode, build.stderr) == (0, "")


def test_the_container_is_the_one_that_the_library_would_create(main):
    [container] = resources(module(main, "memory-container")["properties"]["template"])

    assert container["properties"] == {"resource": definition("[parameters('name')]", "[parameters('dimensions')]")}


def test_one_parameter_sizes_the_container_and_the_embeddings(main):
    assert main["parameters"]["embeddingDimensions"]["defaultValue"] == 512
    assert given(module(main, "cosmos"), "dimensions") == "[parameters('embeddingDimensions')]"
    assert given(module(main, "memory-container"), "dimensions") == "[parameters('dimensions')]"
    assert "'EMBEDDING_DIMENSIONS', string(parameters('embeddingDimensions'))" in json.dumps(main["outputs"])


def test_azd_offers_only_regions_with_quota_for_both_default_models(main):
    default = {name: each.get("defaultValue") for name, each in main["parameters"].items()}
    needed = [
        f"OpenAI.{default['modelSku']}.{default[f'{use}Model']},{default[f'{use}Capacity']}"
        for use in ("chat", "embedding")
    ]

    assert main["parameters"]["location"]["metadata"]["azd"] == {"type": "location", "usageName": needed}


def test_the_other_containers_have_the_names_that_the_code_uses(main):
    tests = module(main, "test-container")

    assert (given(tests, "name"), given(tests, "dimensions")) == (CONTAINER, DIMENSIONS)
    assert given(module(main, "artifacts"), "containerName") == blobs.CONTAINER


def test_the_outputs_are_the_provider_s_settings_without_the_keys(main):
    needed = {name for name in VARIABLES if not name.endswith(("_key", "_version", "_locations"))}
    outputs = dict(main["outputs"])

    for use in ("chat", "embedding"):  # azd reads a model's name back as a parameter, so its version must go with it
        assert outputs.pop(f"{use.upper()}_MODEL_VERSION")["value"] == f"[parameters('{use}ModelVersion')]"
    assert set(outputs) == {name.upper() for name in needed}
    assert all(name.upper() in VARIABLES[name] for name in needed)
    assert all(each["value"].endswith(f".{name}]") for name, each in outputs.items())


def test_only_the_chat_model_is_upgraded_when_it_retires(main):
    [deployment] = resources(main, "Microsoft.CognitiveServices/accounts/deployments")

    assert deployment["properties"]["versionUpgradeOption"].endswith(".upgrade]")
    assert {model["name"]: model["upgrade"] for model in given(module(main, "models"), "models")} == {
        "[parameters('chatModel')]": "OnceCurrentVersionExpired",
        "[parameters('embeddingModel')]": "NoAutoUpgrade",
    }


@pytest.mark.parametrize(
    ("kind", "setting", "value"),
    [
        ("Microsoft.DocumentDB/databaseAccounts", "disableLocalAuth", True),
        ("Microsoft.CognitiveServices/accounts", "disableLocalAuth", True),
        ("Microsoft.Insights/components", "DisableLocalAuth", True),
        ("Microsoft.Storage/storageAccounts", "allowSharedKeyAccess", False),
        ("Microsoft.Storage/storageAccounts", "allowBlobPublicAccess", False),
        ("Microsoft.Web/sites", "httpsOnly", True),
    ],
)
def test_nothing_takes_a_key_or_is_open(main, kind, setting, value):
    assert {each["properties"][setting] for each in resources(main, kind)} == {value}


def test_no_storage_account_keeps_a_copy_of_a_deleted_blob(main):
    services = [each["properties"] for each in resources(main, "Microsoft.Storage/storageAccounts/blobServices")]

    assert len(services) == len(list(resources(main, "Microsoft.Storage/storageAccounts")))
    assert {(each["deleteRetentionPolicy"]["enabled"], each["isVersioningEnabled"]) for each in services} == {
        (False, False)
    }


def test_no_role_reaches_past_one_resource(main):
    [items] = resources(main, "Microsoft.DocumentDB/databaseAccounts/sqlRoleAssignments")

    assert "/dbs/" in items["properties"]["scope"]
    assert {"scope" in each for each in resources(main, "Microsoft.Authorization/roleAssignments")} == {True}


def test_the_web_sample_cannot_be_deployed_without_sign_in(main):
    web = module(main, "web")["properties"]["template"]
    [sign_in] = resources(web, "Microsoft.Web/sites/config")

    assert web["parameters"]["webClientId"]["minLength"] == 36
    assert "condition" not in sign_in
    assert sign_in["properties"]["platform"]["enabled"] is True
    assert sign_in["properties"]["globalValidation"]["requireAuthentication"] is True


def test_the_api_runs_as_the_managed_identity_and_takes_only_this_tenants_tokens(main):
    api = module(main, "api")["properties"]["template"]
    [site] = resources(api, "Microsoft.Web/sites")
    command = site["properties"]["siteConfig"]["appCommandLine"]
    words, values = re.fullmatch(r"\[format\('python -m cosmos_memory_provider (.*?)', (.*)\)\]", command).groups()
    args = _parser().parse_args(words.format("issuer", "audience").split())

    assert (args.run.__name__, args.entra_issuer, args.entra_audience) == ("serve", "issuer", "audience")
    assert values == "variables('issuer'), parameters('apiClientId')"
    assert "tenant().tenantId" in api["variables"]["issuer"]
    assert api["parameters"]["apiClientId"]["minLength"] == 36
    assert site["identity"]["type"] == "UserAssigned" and "'AZURE_CLIENT_ID'" in json.dumps(site)


def azd_parameters():
    """The variable, and its default or None, that azd fills each parameter from."""
    parameters = json.loads((ROOT / "infra" / "main.parameters.json").read_text())["parameters"]
    return {name: re.fullmatch(r"\$\{(\w+)(?:=(.*))?\}", each["value"]).groups() for name, each in parameters.items()}


def test_azd_and_az_have_the_same_defaults_and_the_manual_names_each_variable(main):
    manual = (ROOT / "docs" / "guide" / "azure.md").read_text()
    defaults = {name: json.dumps(each.get("defaultValue", "")).strip('"') for name, each in main["parameters"].items()}

    assert {name: default or "" for name, (_, default) in azd_parameters().items()} == defaults
    assert [variable for variable, _ in azd_parameters().values() if f"`{variable}`" not in manual] == []


@pytest.mark.parametrize("name", ["worker", "web", "api"])
def test_one_variable_switches_a_service_and_its_host_together(main, name):
    service = yaml.safe_load((ROOT / "azure.yaml").read_text())["services"][name]
    [switch] = re.fullmatch(r"\[parameters\('(\w+)'\)\]", module(main, name)["condition"]).groups()
    [site] = resources(module(main, name)["properties"]["template"], "Microsoft.Web/sites")

    assert azd_parameters()[switch] == (service["condition"].strip("${}"), "false")
    assert f"'azd-service-name', '{name}'" in site["tags"]
