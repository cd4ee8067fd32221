"""docker-compose.yml, as Compose itself reads it. test_faults.py runs its commands and health checks."""

import tomllib

import pytest

from tests.production.containers import ROOT, compose_config, compose_services

OURS = ("migrate", "web", "worker", "beat")


def test_every_process_is_confined_and_gets_the_settings(programs, tmp_path):
    services = compose_services(programs["docker-compose"], tmp_path, ZONEWISE_HISTORY_DAYS="7")
    assert set(services) == {*OURS, "postgres", "redis"}
    assert services["postgres"]["environment"]["POSTGRES_PASSWORD"] == "word"
    for name in OURS:
        service, environment = services[name], services[name]["environment"]
        assert environment["DATABASE_URL"] == "postgres://zonewise:word@postgres/zonewise"
        assert (environment["SECRET_KEY"], environment["ZONEWISE_HISTORY_DAYS"]) == ("key", "7")
        assert (service["read_only"], service["cap_drop"]) == (True, ["ALL"])
        assert [(each["source"], each["read_only"]) for each in service["volumes"]] == [(str(tmp_path / "kube"), True)]
    for name in OURS[1:]:
        assert services[name]["depends_on"]["migrate"]["condition"] == "service_completed_successfully"
    published = [(name, port["host_ip"]) for name, each in services.items() for port in each.get("ports", ())]
    assert published == [("web", "127.0.0.1")]


@pytest.mark.parametrize("missing", ["SECRET_KEY", "POSTGRES_PASSWORD", "KUBECONFIG_DIR"])
def test_a_missing_setting_is_named(programs, tmp_path, missing):
    given = {name: "./x" for name in ("SECRET_KEY", "POSTGRES_PASSWORD", "KUBECONFIG_DIR") if name != missing}
    result = compose_config(programs["docker-compose"], tmp_path, given)
    assert (result.returncode, f"required variable {missing} is missing" in result.stderr) == (1, True)


def test_production_refuses_to_start_without_a_secret_key(product):
    product.env["DATABASE_URL"] = "postgres://zonewise@127.0.0.1:1/zonewise"
    assert "SECRET_KEY must be set" in product.run("serve", status=1).stderr


def test_the_image_is_given_every_file_that_the_wheel_is_built_from():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {*wheel["packages"], *wheel["force-include"], project["project"]["readme"], "pyproject.toml"}
    admitted = {line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line.startswith("!")}
    assert needed | {"requirements.txt"} <= admitted
