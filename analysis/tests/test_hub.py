"""Downloads from a hub that the test serves itself."""

import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from checkpoints import FAMILIES, NO_PYTHON, TOKENS, assert_refused, planned

FIRST = "a" * 40  # a commit


class TinyHub(BaseHTTPRequestHandler):
    """Serves the stored checkpoints as tiny/NAME. Its server says what `main` is, and may fail."""

    def do_HEAD(self):
        parts = self.path.split("/")
        commit = self.server.main if parts[-2] == "main" else parts[-2]
        folder = FAMILIES / (parts[2] if commit == FIRST else "gpt2")
        file = folder / parts[-1]
        content = file.read_bytes() if file.is_file() else b""
        fails = file.suffix == ".safetensors" and self.server.failure
        self.send_response(fails or (200 if content else 404))
        if not content and not self.server.is_mirror:
            self.send_header("X-Error-Code", "EntryNotFound" if folder.is_dir() else "RepoNotFound")
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


def hub_at(port, home):
    address = {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "NO_PROXY": "127.0.0.1"}
    return address | {"HF_HUB_CACHE": str(home), "HF_HOME": str(home), "HF_HUB_OFFLINE": "0"}


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), TinyHub) as server:
        server.main, server.failure, server.is_mirror = FIRST, None, False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_failure_of_the_hub_is_not_blamed_on_the_model(command, tmp_path, server):
    server.failure = 403
    done = command(
        "plan", "--pretrained", "tiny/gpt2", *TOKENS, **hub_at(server.server_port, tmp_path)
    )
    assert_refused(done, "model.safetensors (HTTP 403)")


@pytest.mark.parametrize("is_mirror", [False, True])
def test_a_hub_id_is_downloaded_once_and_from_one_commit(command, tmp_path, server, is_mirror):
    server.is_mirror = is_mirror  # A mirror gives no reason with its 404.
    flags = ["--pretrained", "tiny/llama", *TOKENS]
    environment = hub_at(server.server_port, tmp_path)
    assert_refused(command("plan", "--config", "tiny/absent", **environment), "no such model")
    planned(command, "--config", "tiny/llama", **environment)
    server.main = "b" * 40
    runs = planned(command, *flags, **environment)
    assert runs[0]["run"] == planned(command, "--pretrained", FAMILIES / "llama", *TOKENS)[0]["run"]
    assert planned(command, *flags, **environment, **NO_PYTHON)[0]["run"] == runs[0]["run"]


def test_no_network(command, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        environment = hub_at(closed.getsockname()[1], tmp_path)
        assert_refused(
            command("plan", "--config", "tiny/llama", **environment), "cannot be reached"
        )
