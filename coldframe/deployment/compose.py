"""Compose files. `python -m coldframe.deployment.compose` rewrites the checkout's own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

import coldframe
from coldframe.deployment.settings import Profile
from common.storage import write_text

FILE, GPU_FILE = "docker-compose.yml", "docker-compose.gpu.yml"
LINKS = {"metafrs": "superlink", "idt": "idt-superlink"}
OPERATORS = {"metafrs": "server", "idt": "target"}
CHECKOUT = Path(__file__).resolve().parents[2]

Service = dict[str, Any]
# A restart policy cannot tell a kill from a refusal, so a shell resumes after a signal alone.
_RESUMING = 'for try in 1 2 3 4; do "$$@"; code=$$?; [ $$code -gt 128 ] || break; done; exit $$code'


@dataclass(frozen=True)
class DockerHost:
    """Describes the Compose services that run on one machine.

    `context` is the folder with the Dockerfile, if there is one; `user` owns the files.
    """

    context: str | None
    user: str = "1000:1000"

    def federation(self, profile: Profile, root: str, nodes: Sequence[str]) -> dict[str, Service]:
        """The SuperLink, the nodes, and the operator's service, with their folders in `root`."""
        link, address = LINKS[profile], f"{LINKS[profile]}:8000"
        trusting = "context=__import__('ssl').create_default_context(cafile='/link/ca.crt')"
        services = {
            link: self._service(["link", "/link", "--host", "0.0.0.0", "--port", "8000"])
            | {
                "volumes": [_mount(f"{root}/link", "/link")],
                "ports": ["${COLDFRAME_BIND:-127.0.0.1}:${COLDFRAME_PORT:-8000}:8000"],
                "healthcheck": _healthcheck(f"'https://127.0.0.1:8000/health', {trusting}"),
            }
        }
        after_link = {"depends_on": {link: {"condition": "service_healthy"}}}
        services |= {name: self.node(f"{root}/{name}", address) | after_link for name in nodes}
        run = ["run", "/operator", "--superlink", address, "--config", "/operator/run.toml"]
        services[OPERATORS[profile]] = self._service([*run, "--resume"]) | {
            "restart": "no",
            "entrypoint": ["sh", "-c", _RESUMING, "sh"],
            "working_dir": "/runs",
            "environment": {"COLDFRAME_TIMEOUT": "${COLDFRAME_TIMEOUT:-900}"},
            "volumes": [
                _mount(f"{root}/operator", "/operator"),
                _mount(f"{root}/runs", "/runs", writable=True),
            ],
            **after_link,
        }
        return {name: {"profiles": [profile], **service} for name, service in services.items()}

    def node(self, folder: str, address: str) -> Service:
        """The service of a node with this folder, which joins the SuperLink at `address`."""
        return self._service(["node", "/node", "--superlink", address, "--port", "9094"]) | {
            "volumes": [
                _mount(folder, "/node"),
                _mount(f"{folder}/ledger", "/node/ledger", writable=True),
            ],
            "healthcheck": _healthcheck("'http://127.0.0.1:9094/health'"),
        }

    def _service(self, arguments: list[str]) -> Service:
        """A locked-down container that runs `coldframe deploy` with these arguments."""
        # `pull_policy` keeps Docker from fetching a stranger's image of the same name.
        image = {"image": f"coldframe:{coldframe.__version__}", "pull_policy": "never"}
        if self.context:
            image = {"build": self.context.replace("$", "$$"), "pull_policy": "build"}
        return image | {
            "command": ["coldframe", "deploy", *arguments],
            "user": f"${{COLDFRAME_USER:-{self.user}}}",
            "restart": "unless-stopped",
            "init": True,
            "read_only": True,
            "tmpfs": ["/tmp"],
            "cap_drop": ["ALL"],
            "security_opt": ["no-new-privileges:true"],
        }


def _mount(source: str, target: str, *, writable: bool = False) -> dict[str, Any]:
    """A bind mount of a folder that must exist. Docker would make a missing one, owned by root."""
    place = {"type": "bind", "source": source, "target": target, "read_only": not writable}
    return place | {"bind": {"create_host_path": False}}


def _healthcheck(arguments: str) -> dict[str, Any]:
    direct = "import os; os.environ['no_proxy'] = '*'"
    probe = f"{direct}; from urllib.request import urlopen; urlopen({arguments})"
    return {"test": ["CMD", "python", "-c", probe], "interval": "10s", "start_period": "60s"}


def _on_gpu(service: Service) -> Service:
    """The same service on CUDA's build of torch, with a GPU if it is a node."""
    changes: Service = {}
    if "build" in service:
        changes["build"] = {"context": service["build"], "args": {"TORCH_INDEX": ""}}
    else:
        changes["image"] = f"{service['image']}-gpu"
    if service["command"][2] != "link":
        devices = [{"driver": "nvidia", "count": 1, "capabilities": ["gpu"]}]
        changes["deploy"] = {"resources": {"reservations": {"devices": devices}}}
    if service["command"][2] == "node":
        changes["command"] = [*service["command"], "--gpu"]
    return changes


def documents(name: str, services: Mapping[str, Service]) -> dict[str, str]:
    """The text of the compose file and of its GPU override."""
    on_gpu = {key: _on_gpu(service) for key, service in services.items()}
    contents = {FILE: {"name": name, "services": dict(services)}, GPU_FILE: {"services": on_gpu}}
    note = "# Written by Coldframe. See docs/how-to/deploy.md.\n"
    return {
        file: note + yaml.safe_dump(content, sort_keys=False, default_flow_style=None, width=100)
        for file, content in contents.items()
    }


def checkout_documents() -> dict[str, str]:
    """The checkout's compose files: both profiles, in the default folders of `deploy init`."""
    host, nodes = DockerHost("."), [f"node-{number}" for number in (1, 2, 3)]
    services = host.federation("metafrs", "./deployment/metafrs", nodes)
    return documents(
        "coldframe", services | host.federation("idt", "./deployment/idt", ["source-1"])
    )


if __name__ == "__main__":
    for file, text in checkout_documents().items():
        write_text(CHECKOUT / file, text, shared=True)
