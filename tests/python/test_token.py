"""What crosses the wire between two nodes, as a relay on loopback records it."""

import base64
import contextlib
import socket
import subprocess
import threading

from running import BARE, PROGRAM, scalecast

TOKEN = "correct-horse-battery-staple"
OPENING_BYTES = 4096  # Of each connection. The measurement's bulk follows.


def pass_on(source, target, recorded):
    with contextlib.suppress(OSError):
        while piece := source.recv(1 << 20):
            recorded += piece[: OPENING_BYTES - len(recorded)]
            target.sendall(piece)
        target.shutdown(socket.SHUT_WR)


def relay(listener, port, calls, answers):
    with contextlib.suppress(OSError):
        while True:
            near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            for source, target, recordings in ((near, far, calls), (far, near, answers)):
                recordings.append(bytearray())
                threading.Thread(target=pass_on, args=[source, target, recordings[-1]], daemon=True).start()


def test_a_recording_holds_no_token_and_admits_nobody(tmp_path):
    (tmp_path / "job.yaml").write_text(
        "model: {layers: [{name: only, forward: 1ms, backward: 1ms, parameters: 100}]}\ntraining: {batch_size: 1}"
    )
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        port = reserved.getsockname()[1]
    listen, calls, answers = [PROGRAM, "node", "--listen", str(port)], [], []
    node = subprocess.Popen(listen, env=BARE | {"SCALECAST_TOKEN": TOKEN}, stderr=subprocess.PIPE, text=True)
    try:
        assert "listening" in node.stderr.readline()
        with socket.create_server(("127.0.0.1", 0)) as listener:
            threading.Thread(target=relay, args=[listener, port, calls, answers], daemon=True).start()
            options = ["-o", "profile.json", "--budget", "1s", "--peer", listener.getsockname()[1]]
            done = scalecast(tmp_path, "calibrate", "job.yaml", *options, SCALECAST_TOKEN=TOKEN)
        assert done.returncode == 0, done.stderr
        heard = b"".join(calls + answers)
        assert b"scalecast.Node" in heard
        assert TOKEN.encode() not in heard and base64.b64encode(TOKEN.encode())[:20] not in heard
        with socket.create_connection(("127.0.0.1", port)) as again:
            again.sendall(calls[-1])
            assert "refused a caller" in node.stderr.readline()
    finally:
        node.kill()
        node.wait()
