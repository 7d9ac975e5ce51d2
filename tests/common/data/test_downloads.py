"""Known names, against a server on this machine."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from common.data import downloads
from common.data.downloads import Download, resolve
from common.errors import InputError, RunError

CONTENT = b"1,2,3\n"


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """Serves `server.content` under the name "tiny", and counts the requests."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            self.send_response(200 if server.content else 404)
            self.end_headers()
            self.wfile.write(server.content)

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.content, server.requests = CONTENT, 0
    url = f"http://127.0.0.1:{server.server_port}/tiny.csv"
    known = {"tiny": Download(url, hashlib.sha256(CONTENT).hexdigest())}
    monkeypatch.setattr(downloads, "DOWNLOADS", known)
    monkeypatch.setenv("COLDFRAME_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("COLDFRAME_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.shutdown()
    server.server_close()


def test_a_name_is_downloaded_once(publisher):
    assert resolve("tiny").read_bytes() == resolve("tiny").read_bytes() == CONTENT
    assert publisher.requests == 1


def test_a_damaged_cache_is_fetched_again(publisher):
    resolve("tiny").write_bytes(b"1,2")
    assert resolve("tiny").read_bytes() == CONTENT


def test_progress_is_shown_on_a_terminal(publisher, monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    resolve("tiny")
    assert "B/s" in capsys.readouterr().err


def test_a_local_copy_needs_no_download(publisher, tmp_path):
    (tmp_path / "tiny.csv").write_bytes(CONTENT)
    assert resolve("tiny") == tmp_path / "tiny.csv"
    assert publisher.requests == 0


@pytest.mark.parametrize(
    ("content", "error", "message"),
    [(b"1,2", InputError, "does not match its checksum"), (b"", RunError, "could not download")],
)
def test_a_failed_download_leaves_nothing(publisher, tmp_path, content, error, message):
    publisher.content = content
    with pytest.raises(error, match=f"{message}.*COLDFRAME_DATA"):
        resolve("tiny")
    assert list((tmp_path / "cache").iterdir()) == []


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match=r"ml100k: no such file.*ml-100k"):
        resolve("ml100k")
