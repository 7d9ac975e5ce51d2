"""`flower-superlink` for one command: it answers only the processes that the command started.

    python -m simulations.engines.family_link ANCESTOR_PID [FLOWER'S OPTIONS]

Flower's own commands cannot send a key, so a caller is known by who holds its socket.
"""

import asyncio
import sys
from contextlib import suppress

import psutil
import uvicorn
from flwr.superlink.cli.flower_superlink import SuperLinkLifespan, _parse_superlink_lifespan_config
from flwr.superlink.main import create_app
from uvicorn.protocols.http.h11_impl import H11Protocol


def _is_from(ancestor: psutil.Process, transport: asyncio.Transport) -> bool:
    ends = transport.get_extra_info("peername"), transport.get_extra_info("sockname")
    for process in ancestor.children(recursive=True):
        with suppress(psutil.Error):
            if any((link.laddr, link.raddr) == ends for link in process.net_connections("tcp4")):
                return True
    return False


def main(ancestor: psutil.Process) -> None:
    class FamilyOnly(H11Protocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            self._allowed = _is_from(ancestor, transport)

        def data_received(self, data: bytes) -> None:
            if self._allowed:
                super().data_received(data)
            else:
                self.transport.write(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n")
                self.transport.close()

    config = _parse_superlink_lifespan_config()
    app = create_app(config, SuperLinkLifespan)
    uvicorn.run(app, host=config.host, port=config.port, http=FamilyOnly, access_log=False)


if __name__ == "__main__":
    main(psutil.Process(int(sys.argv.pop(1))))
