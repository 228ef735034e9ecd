"""Real clients under `measure`, against a server on loopback that notes every request."""

import http.server
import subprocess
import sys
import threading

import pytest
from running import BARE, SCRIPTS, scalecast


class Handler(http.server.BaseHTTPRequestHandler):
    def note(self):
        self.server.requests.append(f"{self.command} {self.path}")
        self.send_response(200 if self.path == "/data" else 400)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    do_GET = do_POST = do_PUT = note


@pytest.fixture
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def environment(server, folder):
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "HF_HUB_DISABLE_TELEMETRY": "1", "WANDB_ERROR_REPORTING": "false"}
    return quiet | {"HOME": str(folder), "HF_ENDPOINT": server.url, "WANDB_BASE_URL": server.url, "HF_TOKEN": "hf_x"}


def under_measure(server, folder, name):
    command = [sys.executable, SCRIPTS / "publishers.py", name, server.url]
    return scalecast(folder, "measure", "-o", "job.yaml", "--", *command, **environment(server, folder)).stderr


@pytest.mark.parametrize("name", ["mlflow_server", "hub", "bucket", "form", "git_push"])
def test_by_itself_each_script_would_reach_the_server(server, tmp_path, name):
    command = [sys.executable, SCRIPTS / "publishers.py", name, server.url]
    subprocess.run(command, cwd=tmp_path, env=BARE | environment(server, tmp_path), capture_output=True, timeout=100)
    assert server.requests


@pytest.mark.parametrize("name", ["weights_and_biases", "mlflow_server", "hub"])
def test_a_script_that_asks_to_be_online_runs_and_sends_nothing(server, tmp_path, name):
    assert "got True" in under_measure(server, tmp_path, name)
    assert server.requests == [] and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "cause"),
    [("bucket", "PUT of /bucket/last.pt was refused"), ("form", "was refused"), ("git_push", "no-push")],
)
def test_another_upload_is_refused(server, tmp_path, name, cause):
    assert cause in under_measure(server, tmp_path, name) and server.requests == []


def test_downloads_go_on(server, tmp_path):
    assert "got True" in under_measure(server, tmp_path, "download") and server.requests == ["GET /data"]
