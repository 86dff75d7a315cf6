"""Who is let in, what is refused, and how the server starts and ends. Nothing binds or connects beyond loopback."""

import base64
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from unittest import mock

import pytest
from helpers.server import JSON, TASKS, TOKEN, Client, reply_on, serving

from elmo_cli import workers
from elmo_cli.serving.server import batching, guard, listening
from elmo_cli.tasks.fitted import Fitted

SECRET = "Quillon"
ASKED = {"inputs": [f"{SECRET} sees a dog."]}


@pytest.fixture(scope="module")
def server():
    with serving(TASKS / "tag", allow_host=["Elmo.example"]) as client:
        yield client


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def begun(server, length, start=b"", **headers):
    """A connection whose request has not been sent to its end."""
    with server.connect() as connection:
        connection.request("POST", "/predict", start, JSON | {"Content-Length": str(length)} | headers)
        yield connection


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 400, "not valid JSON"),
        (b'{"inputs": [Quillon]}', 400, "not valid JSON"),
        (b'{"inputs": ["Quillon \xff"]}', 400, "UTF-8"),
        (rb'{"inputs": ["Quillon \ud83d"]}', 400, "surrogate"),
        (rb'{"inputs": ["\ud83d Quillon sees"]}', 400, "surrogate"),
        (rb'{"inputs": [{"text": "\ude00 Quillon"}]}', 400, "surrogate"),
        (b'["Quillon"]', 400, "Expected `object`"),
        ({}, 400, "missing required field `inputs`"),
        ({SECRET: 1}, 400, "unknown field"),
        ({"inputs": [SECRET, 3]}, 400, "$.inputs[1]"),
        ({"inputs": [None]}, 400, "got `null`"),
        ({"inputs": [[[SECRET]]]}, 400, "inputs[0] must be a text"),
        ({"inputs": [{"text": {SECRET: 1}}]}, 400, '{"text":"..."}'),
        ({"inputs": ["a"], "offsets": SECRET}, 400, "$.offsets"),
        (b'{"inputs": ' + b"[" * 100_000, 400, "got `array`"),
        (b'{"inputs": [{"text": "a", "b": ' + b"[" * 100_000, 400, "nested too deeply"),
        (b'{"inputs": [{"text": "a", "b": ' + b"[" * 700 + b"]" * 700 + b"}]}", 400, "nested too deeply"),
        ({"inputs": ["a", SECRET * 15_000]}, 413, "inputs[1] is too long"),
        ({"inputs": [[SECRET] * 15_000]}, 413, "too long"),
        ({"inputs": [{"text": SECRET * 15_000}]}, 413, "too long"),
        ({"inputs": [""] * 10_001}, 413, "10,001 items"),
        (b" " * 8_000_000, 413, "5,000,000 bytes"),
        ([b" " * 100_000] * 80, 413, "5,000,000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named_and_not_repeated(server, caplog, body, status, cause):
    reply = server.send("/predict", body)
    assert reply.refused(status, cause) and SECRET.encode() not in reply.body and not caplog.text


def test_chunks_and_a_byte_order_mark_are_read(server):
    body = json.dumps(ASKED).encode("utf-8-sig")
    assert server.send("/predict", [body[:9], body[9:]]).json == server.send("/predict", ASKED).json


def test_a_body_that_is_too_large_or_too_slow_is_not_waited_for(server, monkeypatch):
    with begun(server, 10**12) as connection:
        assert reply_on(connection).refused(413, "too large")
    monkeypatch.setattr(guard, "SECONDS_TO_SEND", 0.01)
    with begun(server, 10, b"{") as connection:
        assert reply_on(connection).refused(408, "did not arrive")


def test_other_routes_and_methods(server):
    assert server.send("/docs").refused(404, "POST /predict") and server.send("/predict").refused(405)
    policy = server.send("/").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "script-src 'sha256-" in policy and "unsafe" not in policy


def test_only_its_own_names_and_pages_are_answered(server):
    for host in ("localhost:1", "LOCALHOST.", "127.0.0.1", "[::1]:8000", "elmo.example:443"):
        assert server.send("/predict", ASKED, Host=host, Origin=f"http://{host}").json
    for host in ("other.example", "localhost.example", "127.0.0.1.example", "192.0.2.1", "a@localhost", "[", ""):
        assert server.send("/health", Host=host).refused(403, "Host", "--allow-host")
    for origin in ("https://other.example", "http://localhost:1", "null", ""):
        assert server.send("/predict", ASKED, Origin=origin).refused(403, "Origin")
    assert server.send("/predict", ASKED, Origin="https://elmo.example").json  # through a proxy
    for kind in ("text/plain", "application/x-www-form-urlencoded", "text/plain; application/json", ""):
        assert server.send("/predict", ASKED, Content_Type=kind).refused(415, "application/json")


@pytest.fixture
def on_loopback(monkeypatch):
    """Whatever address is asked for, loopback is bound. The list has those that were."""
    asked, bound = [], listening.bound
    monkeypatch.setattr(listening, "bound", lambda host, _: asked.append(host) or bound("127.0.0.1", 0))
    monkeypatch.delenv("ELMO_TOKEN", raising=False)
    return asked


def test_any_other_address_needs_a_good_token(elmo, on_loopback, monkeypatch, write):
    for host in ("0.0.0.0", "::", "", "0", "192.0.2.1", "localhost.example"):
        assert elmo("serve", TASKS / "tag", "--host", host).refused("needs a token", "ELMO_TOKEN")
    assert elmo("serve", TASKS / "tag", "--token-file", write("token", "\n")).refused("16 or more")
    monkeypatch.setenv("ELMO_TOKEN", SECRET)
    run = elmo("serve", TASKS / "tag", "--host", "0.0.0.0")
    assert run.refused("16 or more") and SECRET not in run.err and not on_loopback


def test_the_token_is_a_bearers_or_a_password(on_loopback, monkeypatch, caplog):
    def basic(credentials):
        return f"Basic {base64.b64encode(credentials.encode()).decode()}"

    monkeypatch.setenv("ELMO_TOKEN", TOKEN)
    with serving(TASKS / "tag", host="0.0.0.0") as server:
        assert "unencrypted" in caplog.text and server.url.startswith("http://127.0.0.1:")
        for right in (f"Bearer {TOKEN}", f"bearer {TOKEN}", basic(f"anyone:{TOKEN}")):
            assert server.send("/predict", ASKED, Authorization=right, Host="192.0.2.1:8000").json
        for wrong in ("", TOKEN, "Bearer", f"Bearer {TOKEN}x", "Bearer é", "Basic é", "Basic a", basic(TOKEN)):
            assert server.send("/predict", ASKED, Authorization=wrong).refused(401, "token")
        for path in ("/v1/embeddings", "/label-studio/predict", "/label-studio/setup", "/health/../predict"):
            assert server.send(path, {}).refused(401)
        assert server.send("/health").json == {"status": "UP"} and TOKEN.encode() not in server.send("/").body
        assert server.send("/health", Host="other.example").refused(403)


@pytest.fixture
def held(monkeypatch):
    """Notes each batch's texts. One that starts with "wait" waits for `held.go`, and one with "fail" in it fails."""
    predict = Fitted.predict

    def watched(task, documents, running):
        documents = list(documents)
        watched.batches.append(texts := [document.text for document in documents])
        assert not texts[0].startswith("wait") or watched.go.wait(120)
        if any("fail" in text for text in texts):
            raise KeyError(texts)
        return predict(task, documents, running)

    watched.batches, watched.go = [], threading.Event()
    monkeypatch.setattr(Fitted, "predict", watched)
    yield watched
    watched.go.set()


def test_waiting_requests_share_a_batch_and_a_failure_is_one_requests_own(server, held, monkeypatch, caplog):
    jobs, job = [], batching._Job
    monkeypatch.setattr(batching, "_Job", lambda *fields: jobs.append(fields) or job(*fields))
    texts = [f"{SECRET} {'fails' if number == 3 else number}" for number in range(8)]
    with ThreadPoolExecutor(9) as clients:
        clients.submit(server.predict, "wait")
        until(lambda: held.batches)
        replies = clients.map(lambda text: server.send("/predict", {"inputs": text}), texts)
        until(lambda: len(jobs) == 9)
        held.go.set()
        replies = list(replies)
    assert sorted(held.batches[1]) == sorted(texts)
    assert (failed := replies.pop(3)).refused(500, "KeyError")
    assert [reply.json["predictions"][0]["text"] for reply in replies] == texts[:3] + texts[4:]
    assert "in watched" in caplog.text and SECRET not in caplog.text + failed.body.decode()


def test_large_requests_and_a_full_queue_do_not_shut_out_small_ones(server, held, monkeypatch):
    monkeypatch.setattr(guard, "MOST_HELD_BYTES", 30_000)
    large = {"inputs": "wait" + " " * 20_000}
    with ThreadPoolExecutor(1) as clients:
        first = clients.submit(server.send, "/predict", large)
        until(lambda: held.batches)
        assert (busy := server.send("/predict", large)).refused(503, "queue") and busy.headers["Retry-After"]
        assert server.send("/predict", ASKED).json
        monkeypatch.setattr(guard, "MOST_REQUESTS", 1)
        assert server.send("/predict", ASKED).refused(503, "queue") and server.send("/health").json
        held.go.set()
    assert first.result().json and server.send("/predict", large).json


def test_work_ends_when_its_client_leaves(server, held, monkeypatch):
    body = json.dumps({"inputs": ["wait" + " " * 60_000] * 5}).encode()
    with begun(server, len(body), body):
        until(lambda: held.batches)
    assert server.send("/health").json
    held.go.set()
    monkeypatch.setattr(guard, "MOST_REQUESTS", 1)
    until(lambda: server.send("/predict", {"inputs": []}).status == 200)
    assert len(held.batches) == 1


def test_mistakes_in_starting(elmo, server, monkeypatch):
    port = server.url.strip("/").rpartition(":")[2]
    assert elmo("serve", TASKS / "tag", "--port", port).refused(f"Port {port}", "in use", "--port")
    assert elmo("serve", TASKS / "tag", "--port", 70_000).refused("65535")
    assert elmo("serve", TASKS / "tag", "--allow-host", "https://a.example").refused("not a host's name")
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert elmo("serve", TASKS / "tag").refused("pip install '.[serve]'")


def test_other_commands_import_no_server():
    code = "import sys, elmo_cli.cli.app; sys.exit(bool({'fastapi', 'starlette', 'uvicorn'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.skipif(os.name != "posix", reason="needs SIGTERM")
def test_the_command_finishes_its_requests_on_sigterm_and_logs_nothing():
    command = [sys.executable, "-m", "elmo_cli", "serve", TASKS / "tag", "--port", "0", "--threads", "2", "--json"]
    body, token = json.dumps(ASKED).encode(), {"Authorization": f"Bearer {TOKEN}"}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": os.environ | {"ELMO_TOKEN": TOKEN}}
    with subprocess.Popen(command, start_new_session=True, **options) as process, ExitStack() as stack:
        stack.callback(process.kill)
        server = Client(json.loads(process.stdout.readline())["url"])
        connection = stack.enter_context(begun(server, len(body), body[:5], **token))
        address = connection.sock.getpeername()
        with socket.create_connection(address) as other:
            other.sendall(f"{SECRET}\r\n\r\n".encode())
            assert b" 400 " in other.recv(100)
        expected = server.send(f"/predict?text={SECRET}", ASKED, **token).json
        assert server.send("/predict", {"inputs": [{"text": SECRET, "note": SECRET}]}, **token).json
        os.killpg(process.pid, signal.SIGTERM)  # as systemd does, to the workers too

        def has_stopped_listening():
            with socket.socket() as probe:
                return probe.connect_ex(address)

        until(has_stopped_listening)
        connection.send(body[5:])
        assert reply_on(connection).json == expected
        assert process.communicate() == (b"", b"") and process.returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only there")
@pytest.mark.parametrize("how", ["SIGKILL", "SIGSTOP"])
def test_work_goes_on_when_a_worker_is_killed_or_hangs(caplog, monkeypatch, how):
    with ExitStack() as cleanup, mock.patch.object(workers, "can_fork", lambda: True):
        first, second = workers.kept(lambda _: os.getpid(), 2, cleanup)
        assert len({first(0), second(0), os.getpid()}) == 3
        os.kill(first(0), getattr(signal, how))
        with monkeypatch.context() as patch:
            patch.setattr(workers, "_PATIENCE_SECONDS", 0.2)
            assert first(0) == first(0) == os.getpid()
        assert second(0) != os.getpid() and caplog.text.count("was killed") == 1
