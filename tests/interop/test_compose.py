"""docker-compose.yml and the Dockerfile, with no container engine.

Each service runs as a process, with the command, environment and mounts that the two files declare.
Only hosts and ports are replaced, each by a free port on loopback.
"""

import json
import os
import re
import shutil
import subprocess
import urllib.request

import pytest

from services.lake import REPOSITORY
from services.minio import Minio
from services.process import HOST, free_ports, spawn
from support.tables import S3Table

ADDRESS = re.compile(r"(?:0\.0\.0\.0|127\.0\.0\.1|minio):(\d+)")


def services(*profiles, **variables):
    command = ["docker-compose", "--env-file=/dev/null", *(f"--profile={it}" for it in profiles)]
    config = subprocess.check_output(
        [*command, "config", "--format=json"],
        cwd=REPOSITORY,
        env={"PATH": os.environ["PATH"], **variables},
    )
    return json.loads(config)["services"]


def instructions(name):
    """The arguments of these instructions in the Dockerfile's last stage."""
    stage = (REPOSITORY / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    return re.findall(rf"^{name} (.*)", stage, re.MULTILINE)


class Loopback:
    """Stands in for the network: each port that a service publishes becomes a free one."""

    def __init__(self, declared):
        ports = [port["target"] for service in declared.values() for port in service["ports"]]
        self.ports = dict(zip(ports, free_ports(len(ports)), strict=True))

    def address(self, port):
        return f"{HOST}:{self.ports[port]}"

    def words(self, words):
        return [ADDRESS.sub(lambda it: self.address(int(it[1])), word) for word in words]

    def environment(self, variables):
        return dict(zip(variables, self.words(variables.values()), strict=True))


def test_profiles_add_services_and_every_port_is_on_loopback():
    assert set(services()) == {"lake", "minio"}
    assert set(services("postgres")) == {"lake", "minio", "postgres"}
    everything = services("postgres", "kafka")
    assert everything["kafka"]["image"] == "apache/kafka:4.3.1"
    ports = [port for service in everything.values() for port in service["ports"]]
    assert {port["host_ip"] for port in ports} == {HOST}
    assert len({port["published"] for port in ports}) == len(ports)
    assert instructions("USER") == ["65532:65532"]


def test_manual_gives_the_login_of_the_postgres_profile():
    login = services("postgres")["postgres"]["environment"]
    url = "postgres://{POSTGRES_USER}:{POSTGRES_PASSWORD}@postgres/{POSTGRES_DB}".format(**login)
    assert f"LAKE_STORAGE_ENGINE={url} " in (REPOSITORY / "docs/install.md").read_text()


@pytest.mark.parametrize("variables", [{}, {"LAKE_STORAGE_ENGINE": "s3://log/"}])
def test_declared_services_land_orders_in_minio(tmp_path, variables):
    declared = services(**variables)
    network, lake, minio = Loopback(declared), declared["lake"], declared["minio"]
    store = Minio(network.address(9000))
    store_command = network.words(minio["entrypoint"] + minio["command"])
    store_env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), **minio["environment"]}
    (tmp_path / "minio").mkdir()

    (workdir,) = instructions("WORKDIR")
    folder = tmp_path / workdir.lstrip("/")
    for mount in lake["volumes"]:
        if mount["type"] == "bind":
            shutil.copytree(mount["source"], tmp_path / mount["target"].lstrip("/"))
    (tmp_path / "lake").symlink_to(os.environ["LAKE"])
    image_env = dict(line.split("=", 1) for line in instructions("ENV"))
    env = {"PATH": str(tmp_path), **network.environment(image_env | lake["environment"])}
    entrypoint = json.loads(*instructions("ENTRYPOINT"))

    def execute(*command):
        return subprocess.run(command, cwd=folder, env=env, check=False).returncode == 0

    with spawn(store_command, tmp_path / "minio", store_env) as process:
        process.wait_until(store.is_ready)
        with spawn(entrypoint + lake["command"], folder, env) as broker:
            broker.wait_until(lambda: execute(*lake["healthcheck"]["test"][1:]))
            for host in ["localhost:8081", "lake:8081"]:
                url = f"http://{network.address(8081)}/health"
                request = urllib.request.Request(url, headers={"Host": host})
                with urllib.request.urlopen(request) as health:
                    assert json.load(health)["status"] == "ok"
            assert execute("lake", "retail", "produce", "--count", "1000")
            assert S3Table(store, "orders").query("SELECT count(*) FROM lake") == [(1000,)]
            assert (folder / "data").exists() == (not variables)
            broker.child.terminate()
            assert broker.child.wait(30) == 0
