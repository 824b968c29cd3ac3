"""The pool: in this process, in local ones, and on a real Ray."""

import itertools
import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from functools import partial
from unittest.mock import Mock

import pytest
from support import TESTS
from support.cluster import local_ray
from support.jobs import CutShort, Marking, draw, marks, wait_until

from truetwin.core.workers.pool import AHEAD, Pool, spare_workers
from truetwin.core.workers.threads import available_cores
from truetwin.errors import TaskError, WorkerError

# No guard on __main__, and a job that is defined there.
SCRIPT = """
import json, pathlib, sys
sys.path.append({tests!r})
from support.jobs import Marking
from truetwin.core.workers.pool import Pool

class Job(Marking):
    def __init__(self):
        super().__init__(pathlib.Path({folder!r}))
{before}
try:
    with Pool(Job, 2, {address!r}) as pool:
        results = list(pool.map({items!r}))
    print(json.dumps(results))
except KeyboardInterrupt:
    print("interrupted")
finally:
    {after}
"""


@pytest.fixture(scope="module")
def cluster():
    with local_ray() as address:
        yield address


@pytest.fixture
def job(tmp_path):
    return partial(Marking, tmp_path)


@pytest.fixture
def script(tmp_path):
    """Start a user's script, in a process group of its own as a shell would."""
    started = []

    def start(items, address=None, before="", after="pass"):
        places = {"tests": str(TESTS), "folder": str(tmp_path)}
        text = SCRIPT.format(items=items, address=address, before=before, after=after, **places)
        (tmp_path / "script.py").write_text(text)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(
            subprocess.Popen([sys.executable, "script.py"], cwd=tmp_path, process_group=0, **pipes)
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, check=False)
    return state.stdout.strip()[:1] not in (b"", b"Z")


@pytest.mark.parametrize("workers", [1, 2])
def test_endless_items_come_in_order_and_few_are_taken_ahead(job, tmp_path, workers, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    items = itertools.count()
    with Pool(job, workers) as pool:
        results = list(itertools.islice(pool.map(items), 200))
        assert list(pool.map(["blas_threads"])) == [{1}]
        assert (list(pool.map(["pid"])) == [os.getpid()]) == (workers == 1)
        wait_until(lambda: len(marks(tmp_path, "built")) == workers)
    assert results == [draw(item) for item in range(200)]
    assert next(items) <= 200 + AHEAD * workers


def test_workers_run_at_once_and_past_a_slow_item_and_are_closed_even_when_busy(job, tmp_path):
    with Pool(job, 2) as pool:
        results = pool.map(["meet", *range(20), "meet", "hang"])
        first, *_, last = itertools.islice(results, 22)
        wait_until(lambda: marks(tmp_path, "hung"))
    assert {first, last} == marks(tmp_path, "built") == marks(tmp_path, "closed")
    assert not any(map(running, (first, last)))


def test_a_caller_with_a_ready_job_is_one_of_the_workers(job, tmp_path):
    with Pool(job, 2, ready=job()) as pool:
        *pids, last = pool.map(["meet", "meet", 3])
        with pytest.raises(TaskError, match="Try another"):
            list(pool.map(["refuse"] * 4))
    assert last == draw(3)
    assert os.getpid() in set(pids) == marks(tmp_path, "built") == marks(tmp_path, "closed")
    assert len(set(pids)) == 2


def test_an_item_is_run_again_until_it_has_killed_three_workers(job, tmp_path):
    with Pool(job, 2) as pool:
        assert list(pool.map([0, "die_twice", 1])) == [draw(0), "survived", draw(1)]
        with pytest.raises(WorkerError, match=r"'die' killed its worker 3 times.*code -9"):
            list(pool.map(["die"]))
        assert len(marks(tmp_path, "died")) == 2 + 3


def test_a_worker_that_dies_halfway_through_its_reply_is_replaced(tmp_path):
    with Pool(partial(CutShort, tmp_path), 2) as pool:
        assert list(pool.map(["large"])) == [bytes(10**6)]
    assert marks(tmp_path, "died")


def test_by_default_each_core_has_a_worker_with_one_thread_to_render(job, tmp_path, monkeypatch):
    monkeypatch.delenv("LP_NUM_THREADS", raising=False)
    if (cores := min(available_cores(), 3)) == 1:
        pytest.skip("on one core, the worker is this process")
    with Pool(job, most=3) as pool:
        assert set(pool.map(["renderer_threads"] * 8)) == {"0"}
        wait_until(lambda: len(marks(tmp_path, "built")) >= cores)
    assert len(marks(tmp_path, "built")) == cores


def test_spare_workers_are_used_and_the_rest_ended(job):
    with spare_workers(3, "json"):
        spares = {child.pid for child in multiprocessing.active_children()}
        with Pool(job, 2) as pool:
            assert set(pool.map(["meet", "meet"])) < spares
    assert not multiprocessing.active_children()


def test_a_worker_that_will_not_stop_is_killed_after_three_seconds(job, tmp_path):
    with Pool(job, 2) as pool:
        results = pool.map([0, "hang_stubbornly"])
        next(results)
        wait_until(lambda: marks(tmp_path, "hung"))
        began = time.monotonic()
    assert 3 <= time.monotonic() - began < 60
    assert not any(map(running, marks(tmp_path, "hung")))


def test_a_daemon_may_have_workers_and_they_may_start_processes(job, monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    with Pool(job, 2) as pool:
        assert list(pool.map(["start_a_process"])) == [0]
    assert multiprocessing.current_process().daemon


def test_workers_that_die_while_idle_are_not_held_against_the_next_item(job, tmp_path):
    with Pool(job, 2) as pool:
        for pid in list(pool.map(["meet", "meet"])):
            os.kill(pid, signal.SIGKILL)
            wait_until(lambda pid=pid: not running(pid))
        assert list(pool.map(["die_twice"])) == ["survived"]


def test_errors_reach_the_caller_in_their_place(job):
    with Pool(job, 2) as pool:
        results = pool.map([0, "refuse"])
        assert next(results) == draw(0)
        with pytest.raises(TaskError, match=r"^Try another\.$"):
            next(results)
        with pytest.raises(ZeroDivisionError) as caught:
            list(pool.map(["divide"]))
    assert "return 1 / 0" in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("make_job", "error", "cause"),
    [
        (partial(Marking.refuse, None), TaskError, "Try another"),
        (partial(os._exit, 7), WorkerError, "died 3 times while it started.*code 7"),
        (partial(id, threading.Lock()), TypeError, "cannot pickle"),
    ],
)
def test_a_job_that_cannot_be_built_is_an_error(make_job, error, cause):
    with pytest.raises(error, match=cause), Pool(make_job, 2) as pool:
        next(pool.map(itertools.count()))


def test_a_script_needs_no_guard_and_keeps_its_stdout(script):
    out, err = script([0, 1, 2]).communicate()
    assert json.loads(out) == [draw(0), draw(1), draw(2)]
    assert err.count("chatter") == 6


def test_no_file_in_the_working_folder_is_run_in_place_of_a_module(script, tmp_path):
    (tmp_path / "data").mkdir()
    for name in ("joblib", "random"):
        (tmp_path / f"data/{name}.py").write_text("open('was run', 'w')")
    out, err = script([0], before="import os; os.chdir('data')").communicate()
    assert json.loads(out) == [draw(0)], err
    assert not (tmp_path / "data/was run").exists()


def test_ctrl_c_while_the_workers_start_prints_no_traceback(script):
    before = (
        "import os, signal, time; from truetwin.core.workers.process import Process\n"
        "signal.signal(signal.SIGINT, lambda *_: None); starting = Process()\n"
        "for _ in range(50): os.killpg(0, signal.SIGINT); time.sleep(0.01)\n"
        "starting.ping()"
    )
    assert script([], before=before).communicate() == ("[]\n", "")


@pytest.mark.parametrize(
    ("number", "said"),
    [(signal.SIGINT, "interrupted\n"), (signal.SIGTERM, ""), (signal.SIGKILL, "")],
)
def test_no_worker_outlives_its_parent(script, tmp_path, number, said):
    heed = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = script(["hang", "hang"], before=heed)
    wait_until(lambda: len(marks(tmp_path, "hung")) == 2)
    os.killpg(process.pid, number)
    out, err = process.communicate(timeout=60)
    assert out == said
    assert "Traceback" not in err
    assert marks(tmp_path, "closed") == marks(tmp_path, "hung")
    wait_until(lambda: not any(map(running, marks(tmp_path, "hung"))))


@pytest.mark.slow
def test_ray_gives_the_same_results_though_workers_are_killed(script, cluster, tmp_path):
    items = ["meet", "meet", *range(20), "kill_ray_worker_once", "die_twice", *range(20, 40)]
    out, err = script(items, cluster).communicate()
    first, second, *rest = json.loads(out)
    assert first != second
    assert rest == [*map(draw, range(20)), "survived", "survived", *map(draw, range(20, 40))], err
    wait_until(lambda: not any(map(running, marks(tmp_path, "built"))))


@pytest.mark.slow
def test_auto_finds_the_machines_ray_and_each_cpu_has_a_worker(job, cluster):
    with Pool(job, cluster="auto") as pool:
        workers = set(pool.map(["meet", "meet", *["pid"] * 20]))
        assert sys.modules["ray"].get_runtime_context().gcs_address == cluster
    assert len(workers) == 2


def test_ray_workers_beyond_its_cpus_hold_nothing_up(job, cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", cluster)
    handler = signal.getsignal(signal.SIGTERM)
    with Pool(job, 3, "auto") as pool:
        assert signal.getsignal(signal.SIGTERM) is handler
        workers = set(pool.map(["meet", "meet"]))
        assert list(pool.map(range(50))) == [draw(item) for item in range(50)]
        with pytest.raises(TaskError, match="Try another"):
            list(pool.map(["refuse"]))
    assert marks(tmp_path, "closed") == workers
    assert not sys.modules["ray"].is_initialized()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "found"),
    [("raise ModuleNotFoundError", "no truetwin"), ("__version__ = '0.0.1'", "truetwin 0.0.1")],
)
def test_nodes_need_our_version_and_the_callers_ray_stays(script, cluster, tmp_path, source, found):
    (tmp_path / "node").mkdir()
    (tmp_path / "node/truetwin.py").write_text(source)
    setting = {"env_vars": {"PYTHONPATH": str(tmp_path / "node")}}
    before = f"import ray; ray.init({cluster!r}, runtime_env={setting!r})"
    after = "print(ray.get(ray.remote(lambda: 'still there').remote()))"
    out, err = script([0], cluster, before, after).communicate()
    assert "WorkerError: The node" in err
    assert f"has {found}. Install truetwin" in err
    assert out == "still there\n"


def test_an_address_without_ray_is_an_error(job):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        pool = Pool(job, 2, f"127.0.0.1:{reserved.getsockname()[1]}")
        with pytest.raises(WorkerError, match=r"No Ray cluster answers at 127.*ray start"), pool:
            pass

        def answer_as_a_web_server():
            with reserved.accept()[0] as connection:
                connection.recv(100)
                connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

        reserved.listen()
        threading.Thread(target=answer_as_a_web_server, daemon=True).start()
        with pytest.raises(WorkerError, match="is not a Ray cluster"), pool:
            pass


def test_auto_does_not_wait_for_a_ray_that_has_crashed(job, tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    (tmp_path / "ray").mkdir()
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        (tmp_path / "ray/ray_current_cluster").write_text(f"127.0.0.1:{reserved.getsockname()[1]}")
        with pytest.raises(WorkerError, match="No Ray cluster answers"), Pool(job, 2, "auto"):
            pass


def test_auto_without_any_ray_is_an_error(job, tmp_path, monkeypatch):
    # The real one would join any Ray that happens to run on this machine.
    ray = Mock(**{"is_initialized.return_value": False, "init.side_effect": ConnectionError})
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    with pytest.raises(WorkerError, match=r"found no Ray.*ray start"), Pool(job, 2, "auto"):
        pass


def test_ray_is_told_to_keep_to_a_loopback_address(script, tmp_path, monkeypatch):
    setting = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
    monkeypatch.delenv(setting, raising=False)
    show = f"import os; print(os.environ.get({setting!r}))"
    (tmp_path / "ray.py").write_text(f"{show}; is_initialized = shutdown = bool")
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        out, _ = script([0], f"127.0.0.1:{reserved.getsockname()[1]}", after=show).communicate()
    assert out.split() == ["0", "None"]  # while Ray is imported, and afterwards


@pytest.mark.parametrize("address", ["", "local", "127.0.0.1:port", "http://127.0.0.1:1", "ray://"])
def test_a_malformed_address_is_an_error(job, address, monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # in case this imports Ray first
    with pytest.raises(WorkerError, match="must be auto, HOST:PORT"), Pool(job, 2, address):
        pass


def test_the_missing_extra_is_named(job, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(WorkerError, match=r'pip install "\.\[cluster\]"'), Pool(job, 2, "auto"):
        pass
