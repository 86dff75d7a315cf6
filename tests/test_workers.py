"""Worker processes give what one process gives, and end with it however it ends."""

import _thread
import io
import math
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers.text import made_up_text

from elmo_cli import Task, workers
from elmo_cli.documents.document import Document, Place
from elmo_cli.errors import ElmoError, log
from elmo_cli.kernels import backend
from elmo_cli.tasks import arrays, pipeline, state_cache
from elmo_cli.tasks.parse import segmenter

STORED = Path(__file__).parent / "samples/task-2/tasks"
WAYS = ["spawn", *(["fork"] if sys.platform == "linux" else [])]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork")


@pytest.fixture
def way(request, monkeypatch):
    """Workers are ready before the first chunk is handed out, so that they surely get some. Gives those chunks."""
    start, handed, chunks = workers._start, workers._handed, []

    def ready(*arguments):
        return {worker: reply for worker, reply in start(*arguments).items() if reply.result(120) == b""}

    monkeypatch.setattr(workers, "can_fork", lambda: getattr(request, "param", WAYS[-1]) == "fork")
    monkeypatch.setattr(workers, "_start", ready)
    monkeypatch.setattr(workers, "_handed", lambda chunk, *rest: chunks.append(chunk) or handed(chunk, *rest))
    monkeypatch.setattr(backend, "_SPAWN_SECONDS", 0)
    monkeypatch.setattr(pipeline, "CHUNK_CHARACTERS", 1500)
    monkeypatch.setattr(pipeline, "_CHUNK_WORDS", 1000)
    before = set(psutil.Process().children())
    yield chunks
    assert set(psutil.Process().children()) <= before


def written(folder, threads, path, format="auto"):
    Task.load(folder, threads=threads).predict_file(path, out := io.BytesIO(), out_format=format)
    return out.getvalue()


@on_linux
@pytest.mark.parametrize("name, format", [("tag", "json"), ("parse", "conllu"), ("bag", "csv"), ("srl", "json")])
def test_the_output_is_the_same_bytes_for_any_number_of_workers(way, write, name, format):
    path = write("a.txt", made_up_text(400))
    expected = written(STORED / name, 1, path, format)
    assert not way
    assert written(STORED / name, 3, path, format) == expected and way


@pytest.mark.parametrize("way", ["spawn"], indirect=True)
def test_a_spawned_worker_gives_the_same_bytes(way, write):
    path = write("a.txt", made_up_text(150))
    assert written(STORED / "parse", 2, path) == written(STORED / "parse", 1, path) and way


@on_linux
def test_a_short_input_starts_no_worker(way, write):
    assert written(STORED / "tag", 4, write("a.txt", made_up_text(400)[:4000])) and not way


@on_linux
def test_scores_are_the_same_with_workers(way, write):
    rows = ("".join(f"{word} {'B-WHO' if len(word) == 3 else 'O'}\n" for word in line.split()) for line in lines())
    path = write("a.conll", "\n".join(rows))
    one, two = (Task.load(STORED / "tag", threads=threads).evaluate(path) for threads in (1, 2))
    assert one == two and way


def lines():
    return list(dict.fromkeys(filter(None, made_up_text(500).splitlines())))


@on_linux
def test_workers_label_from_states_that_are_on_disk(way, monkeypatch, tmp_path):
    monkeypatch.setattr(state_cache, "IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(arrays, "_BATCH_WORDS", 300)
    task = Task.load(STORED / "tag", threads=2)
    examples = list(pipeline.examples_of(task.fitted.kind, map(Document, lines()), str.split))
    expected = [record["tags"] for record in task.predict([line.split() for line in lines()])]
    way.clear()
    with closing(task.fitted.states(tmp_path)) as states:
        states.add_examples(examples, task.backend, False)
        found = task.fitted.label(task.fitted.network, examples, states, task.backend)
    documents = (task.fitted.annotate(*pair)[0] for pair in zip(examples, found, strict=True))
    assert [document.annotations["tags"] for document in documents] == expected and way


@on_linux
def test_faults_are_counted_over_all_workers_and_told_once(way, write, monkeypatch, caplog):
    monkeypatch.setattr(segmenter, "LONGEST_SENTENCE", 3)
    path, told = write("a.txt", made_up_text(200)), []
    for threads, characters in ((1, 10**9), (2, 1500)):
        monkeypatch.setattr(pipeline, "CHUNK_CHARACTERS", characters)
        written(STORED / "parse", threads, path)
        told.append([message for message in caplog.messages if "was cut" in message])
        caplog.clear()
    assert told[0] == told[1] and len(told[0]) == 1 and way


def warning(chunk):
    log.warning("Said by all.")
    log.warning(f"Said of {chunk}.")
    return os.getpid()


def failing(chunk):
    raise Place("a.txt", f"line {chunk}").error("this is wrong.")


@on_linux
def test_warnings_come_once_and_errors_as_they_are(way, caplog):
    done = list(workers.in_processes(warning, iter(range(20)), 3))
    assert [chunk for chunk, _ in done] == list(range(20)) and len({pid for _, pid in done} - {os.getpid()}) == 2
    assert sorted(caplog.messages) == sorted(["Said by all.", *(f"Said of {n}." for n in range(20))])
    with pytest.raises(ElmoError, match=r"a\.txt, line 0: this is wrong"):
        list(workers.in_processes(failing, iter([0]), 2))


@on_linux
def test_a_chunk_that_cannot_be_pickled_is_done_here(way):
    chunks = [1, threading.Lock(), 3]
    assert [text for _, text in workers.in_processes(str, iter(chunks), 2)] == list(map(str, chunks))


@pytest.mark.parametrize("way", WAYS, indirect=True)
def test_a_worker_that_dies_is_an_error(way):
    with pytest.raises(ElmoError, match="worker process was killed"):
        list(workers.in_processes(exec, iter([f"import os; os.getpid() == {os.getpid()} or os._exit(9)"] * 9), 2))


@on_linux
def test_the_chunks_of_a_worker_that_hangs_are_done_all_the_same(way, monkeypatch):
    monkeypatch.setattr(workers, "_PATIENCE_SECONDS", 0.05)
    parent = os.getpid()

    def square(number):
        if os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGSTOP)
        return number**2

    assert list(workers.in_processes(square, iter(range(40)), 2)) == [(n, n * n) for n in range(40)] and way


@on_linux
def test_workers_are_spawned_beside_a_native_thread_that_never_rests(way, monkeypatch):
    monkeypatch.setattr(workers, "_SETTLING_SECONDS", 0)
    monkeypatch.setattr(workers, "_is_busy", lambda thread: True)
    monkeypatch.setattr(os, "fork", None)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int)
        assert list(workers.in_processes(abs, iter([-1, -2]), 2)) == [(-1, 1), (-2, 2)] and way


def test_it_does_not_fork_beside_another_thread():
    thread = threading.Thread(target=(done := threading.Event()).wait)
    thread.start()
    try:
        assert not workers.can_fork()
    finally:
        done.set()
        thread.join()


UNGUARDED = """
import itertools, os, sys, time
from elmo_cli import workers
print("started", file=sys.stderr)
workers.can_fork = lambda: sys.argv[1] == "fork"
for chunk, pid in workers.in_processes(eval, itertools.repeat("__import__('os').getpid()"), 3):
    if pid != os.getpid():
        print(pid, flush=True)
    time.sleep(0.01)
"""


@pytest.mark.skipif(os.name == "nt", reason="needs signals")
@pytest.mark.parametrize("ending", ["Ctrl-C", "kill -9", "closed pipe"])
@pytest.mark.parametrize("how", WAYS)
def test_no_worker_outlives_a_script_that_has_no_main_guard(write, how, ending):
    command = [sys.executable, write("script.py", UNGUARDED), how]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True) as script:
        pids = set()
        while len(pids) < 2:
            pids.add(int(script.stdout.readline()))
        children = list(map(psutil.Process, pids))
        if ending == "closed pipe":
            script.stdout.close()
        elif ending == "Ctrl-C":
            os.killpg(script.pid, signal.SIGINT)
        else:
            script.kill()
        said = script.stderr.read().decode()  # the workers hold this pipe too, so it ends when they have
    assert said.count("started") == 1 and said.count("Traceback") == (ending != "kill -9")
    deadline = time.monotonic() + 60
    while any(map(is_alive, children)):
        assert time.monotonic() < deadline


@on_linux
@pytest.mark.parametrize("ending", ["Ctrl-C", "closed pipe", "killed worker"])
def test_the_command_forks_a_worker_and_ends_cleanly(write, ending):
    path = write("a.txt", made_up_text(400) * 200)
    command = [sys.executable, "-m", "elmo_cli", "predict", STORED / "tag", path, "--threads", "2"]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True) as run:
        while not (children := run.children()):
            assert run.stdout.read(10_000)
        assert [child.cmdline() for child in children] == [run.cmdline()]
        if ending == "closed pipe":
            run.stdout.close()
        elif ending == "Ctrl-C":
            os.killpg(run.pid, signal.SIGINT)
        else:
            children[0].kill()
        said = (run.stderr.read() if run.stdout.closed else run.communicate()[1]).decode()
    assert run.returncode and "Traceback" not in said and not is_alive(children[0])
    assert ("worker process was killed" in said) == (ending == "killed worker")


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_a_worker_is_not_forked_while_a_thread_that_python_does_not_list_is_at_work(monkeypatch):
    monkeypatch.setattr(workers, "can_fork", lambda: True)
    monkeypatch.setattr(workers, "_SETTLING_SECONDS", 60)
    values = np.full(4_000_000, 1e22)
    _thread.start_new_thread(np.sin, (values, values))
    while values[0] > 1:
        time.sleep(0.001)
    with ExitStack() as cleanup:
        (last_value,) = workers.kept(lambda _: (os.getpid(), values[-1]), 1, cleanup)
        pid, value = last_value(None)
    assert pid != os.getpid() and value == pytest.approx(math.sin(1e22))
