"""What can be checked of deploy/ with no container: schemas, and names that have to agree."""

import json
import re
import subprocess
import sys

import kubernetes_validate
import pytest

from deploy_files import COMPOSE, DEPLOY, KUSTOMIZATION, POD, POD_CONTAINER, POD_VARIABLES, load

DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
PAGE = (DEPLOY.parent / "docs/how-to/deployment.md").read_text()


def test_the_compose_file_fits_its_schema():
    schema = ["--builtin-schema", "vendor.compose-spec"]
    command = [sys.executable, "-m", "check_jsonschema", *schema, DEPLOY / "compose.yaml"]
    subprocess.run(command, check=True)


@pytest.mark.parametrize("version", ["1.27", "1.37"])
@pytest.mark.parametrize("name", KUSTOMIZATION["resources"])
def test_a_manifest_fits_its_schema_with_no_unknown_key(name, version):
    assert kubernetes_validate.validate(load(name), version, strict=True) == version


def test_every_setting_and_the_version_are_the_daemons(bin_dir):
    def ask(flag):
        return subprocess.check_output([bin_dir / "einloomd", flag], text=True)

    text = "".join([DOCKERFILE, PAGE, str(COMPOSE), str(POD)])
    used = {"--" + name.lower().replace("_", "-") for name in re.findall(r"EINLOOMD_(\w+)", text)}
    used.update(re.findall(r'"einloomd", "(--[\w-]+)"', DOCKERFILE))
    assert {"--listen", "--check-health"} <= used <= set(re.findall(r"--[\w-]+", ask("--help")))
    version = ask("--version").split()[1]
    assert set(re.findall(r"einloom:(\d+\.[\d.]+)", text)) == {version}
    assert KUSTOMIZATION["images"][0]["newTag"] == version


def test_the_grace_periods_outlast_the_drain():
    grace = int(COMPOSE["stop_grace_period"].removesuffix("s"))
    assert grace > int(COMPOSE["environment"]["EINLOOMD_DRAIN_TIMEOUT"])
    assert POD["terminationGracePeriodSeconds"] > int(POD_VARIABLES["EINLOOMD_DRAIN_TIMEOUT"])


def test_the_pod_agrees_with_the_image_and_the_generators():
    health = int(POD_VARIABLES["EINLOOMD_HEALTH_LISTEN"].rpartition(":")[2])
    for kind in ["startup", "readiness", "liveness"]:
        assert POD_CONTAINER[f"{kind}Probe"]["grpc"]["port"] == health
    security = POD["securityContext"]
    assert f"\nUSER {security['runAsUser']}:{security['runAsGroup']}\n" in DOCKERFILE
    volumes = {volume["name"]: volume for volume in POD["volumes"]}
    (secret,), (domains,) = KUSTOMIZATION["secretGenerator"], KUSTOMIZATION["configMapGenerator"]
    assert volumes["secrets"]["secret"]["secretName"] == secret["name"]
    assert volumes["domains"]["configMap"]["name"] == domains["name"]


def test_the_shipped_domains_fit_the_config_map_however_it_is_applied(embedded):
    for name in ("nn", "user", "vector"):
        embedded.run("domain", "register", DEPLOY.parent / f"od/domains/{name}.py")
    embedded.run("domain", "export", "-o", "domains")
    data = {path.name: path.read_text() for path in (embedded.folder / "domains").iterdir()}
    # Without --server-side, kubectl keeps the object as JSON in an annotation with this limit.
    assert len(data) == 3 and len(json.dumps({"data": data})) < 256 << 10
    commands = re.findall(
        r"kubectl apply [^`\n]*", PAGE + (DEPLOY / "kustomization.yaml").read_text()
    )
    assert commands and all("--server-side" in command for command in commands)
