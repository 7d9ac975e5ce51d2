"""`flower-superlink` for one command: it answers only the processes that the command started.

    python -m simulations.engines.family_link ANCESTOR_PID [FLOWER'S OPTIONS]

Flower's own commands cannot send a key, so a caller is known by who holds its socket.
"""

import asyncio
import sys
from contextlib import suppress

import psutil
import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from server.flower_compat.simulation import superlink_app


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

    app, host, port = superlink_app()
    uvicorn.run(app, host=host, port=port, http=FamilyOnly, access_log=False)


if __name__ == "__main__":
    main(psutil.Process(int(sys.argv.pop(1))))
