"""The files of deploy/, as data."""

from pathlib import Path

import yaml

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"


def load(name):
    return yaml.safe_load((DEPLOY / name).read_text())


COMPOSE = load("compose.yaml")["services"]["einloomd"]
KUSTOMIZATION = load("kustomization.yaml")
POD = load("kubernetes/statefulset.yaml")["spec"]["template"]["spec"]
(POD_CONTAINER,) = POD["containers"]
POD_VARIABLES = {variable["name"]: variable["value"] for variable in POD_CONTAINER["env"]}
POD_MOUNTS = {mount["name"]: mount["mountPath"] for mount in POD_CONTAINER["volumeMounts"]}
