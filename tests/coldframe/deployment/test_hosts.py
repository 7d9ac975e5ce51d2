"""Hosts with a proxy in their environment, or a clock that is off."""

import os
import threading
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from flwr.common.constant import TIMESTAMP_HEADER

from client.flower_compat.clock import why_unauthorised
from coldframe.deployment.proxies import bypass_proxy


@pytest.fixture
def proxy(monkeypatch):
    """A mock proxy, named in the environment, which lists what it is asked and passes nothing."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(418)

        do_POST = do_CONNECT = do_GET  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        for name in ("HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield asked
        server.shutdown()


@pytest.mark.parametrize("listed", [{}, {"NO_PROXY": "a.example"}, {"no_proxy": "a.example"}])
def test_only_a_superlink_on_another_host_goes_through_the_proxy(proxy, listed):
    os.environ.update(listed)
    bypass_proxy("link.example:8000")
    own = os.environ["HTTP_PROXY"]
    for url in ("http://link.example:8000/remote", f"{own}/own"):
        httpx.get(url)
    assert proxy == ["http://link.example:8000/remote", "/own"]
    assert ("a.example" in os.environ["no_proxy"]) == bool(listed)


@pytest.mark.parametrize("host", ["127.0.0.2", "[::1]", "LocalHost", "superlink", "idt-superlink"])
def test_with_the_superlink_on_this_host_no_proxy_is_used(proxy, host):
    bypass_proxy(f"{host}:8000")
    assert os.environ["no_proxy"] == os.environ["NO_PROXY"] == "*"


@pytest.mark.slow
def test_a_deployment_runs_under_a_proxy(stack, proxy):
    live = stack(nodes=1, rounds=1)
    live.up("node-1")
    live.start("server")
    assert live.finish("server") == 0, live.log("server")
    assert live.healthy("superlink")
    assert live.healthy("node-1")
    assert proxy == []


@pytest.mark.parametrize(
    ("ahead", "said"), [(9, "about 9 s ahead of"), (-400, "about 400 s behind"), (1, "restarted")]
)
def test_a_401_is_explained_by_the_two_clocks(ahead, said):
    now = datetime(2030, 1, 1, tzinfo=UTC)
    signed = {TIMESTAMP_HEADER: (now + timedelta(seconds=ahead)).isoformat()}
    request = httpx.Request("POST", "https://localhost", headers=signed)
    headers = {"date": format_datetime(now, usegmt=True)}
    assert said in why_unauthorised(httpx.Response(401, headers=headers, request=request))


@pytest.mark.slow
def test_a_node_whose_clock_is_fast_exits_1_and_says_so(stack):
    live = stack(nodes=1)
    live.up()
    fast = (
        "import datetime, sys, flwr.supernode.node_auth_http_interceptor as signing;"
        "now = signing.now; signing.now = lambda: now() + datetime.timedelta(seconds=60);"
        "from coldframe.cli import main; main(sys.argv[2:])"
    )
    live.services["node-1"]["command"][:0] = ["python", "-c", fast]
    assert live.start("node-1").wait(200) == 1
    assert "clock is about 6" in live.log("node-1")
    assert "gracefully" not in live.log("node-1")
