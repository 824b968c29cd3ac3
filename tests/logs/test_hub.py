"""The real Hub client against a server on loopback.

The client reads its settings when it is imported, so it only ever runs in a child process whose
endpoint is that server.
"""

import functools
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.footage import write_dataset

import truetwin

NAMES = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
COMMITS = {"main": "a" * 40, "old": "b" * 40, "refs/pr/1": "b" * 40}
TAGS = {"tagged": {"v3.0": "b" * 40, "v2.1": "a" * 40}, "legacy": {"v2.1": "b" * 40}}
SUBFOLDER = "runs/day [1]"
GOOD = ["hf://lab/arm", "hf://datasets/lab/arm/", "hf:/lab/arm", "hf://lab/arm@main"]
GOOD += ["hf://lab/tagged@main", "hf://lab/tagged@v2.1", f"hf://lab/nested/{SUBFOLDER}"]
OLDER = ["hf://lab/arm@old", "hf://lab/arm@refs%2Fpr%2F1", f"hf://lab/arm@{'b' * 40}"]
OLDER += ["hf://lab/tagged", "hf://lab/legacy", "hf://lab/arm@refs/pr/1"]
OLDER += [f"hf://lab/nested@{revision}/{SUBFOLDER}/" for revision in ("old", "refs/pr/1")]
MALFORMED = ["", "lab", "datasets/lab", "a/b/%2E%2E", "lab/arm@", "a/b c", "a/b--c", "a/b@c/../d"]
REFUSED = {
    "hf://lab/absent": "no dataset hf://lab/absent, or it is private",
    "hf://lab/gated": "gated.*hf auth login",
    "hf://lab/forbidden": "refuses access",
    "hf://lab/arm@nope": "no branch, tag or commit 'nope'",
    "hf://lab/empty": "not a LeRobot dataset",
    "hf://lab/nested": "not a LeRobot dataset.*/folder",
    "hf://lab/half": "no whole copy",
    "https://huggingface.co/datasets/lab/arm?x=1": "Write hf://lab/arm instead",
    "https:/hf.co/datasets/lab/arm/tree/old/runs": "Write hf://lab/arm@old/runs instead",
    "hf://lab/huge": "the limit is 20 GiB",
    "hf://lab/broken": "^hf://lab/broken.meta.info.json",
    "hf://lab/down": "Cannot fetch hf://lab/down.*network",
    **dict.fromkeys([f"hf://{rest}" for rest in MALFORMED], "Write hf://owner/name"),
}

CHILD = """
import json, os, sys
from urllib.parse import urlsplit

server = urlsplit(os.environ["HF_ENDPOINT"])

def only_the_server(event, arguments):
    target = {"socket.connect": arguments[1:2], "socket.getaddrinfo": [arguments]}.get(event)
    if target and tuple(target[0][:2]) != (server.hostname, server.port):
        os._exit(99)

sys.addaudithook(only_the_server)
import truetwin

results = {}
for address in sys.argv[2:]:
    try:
        recording = truetwin.read_logs(address, options=truetwin.LogOptions(units="rad"))
        positions = [episode.position.tolist() for episode in recording.episodes]
        results[address] = {"source": recording.source, "positions": positions}
    except truetwin.TruetwinError as error:
        results[address] = {"error": str(error)}
with open(sys.argv[1], "w") as file:
    json.dump(results, file)
"""

# Reads frames 3 and 9 of episode 1, and reports the numbers that they show.
WATCHER = (
    CHILD.partition("results = {}")[0]
    + """
import pickle
from support.footage import number_in

results = {}
for address in sys.argv[2:]:
    episode = truetwin.read_logs(address, options=truetwin.LogOptions(units="rad")).episodes[1]
    try:
        frames = pickle.loads(pickle.dumps(episode)).footage[0].read([3, 9])
        results[address] = [number_in(image) for _, image in frames]
    except truetwin.errors.VideoError as error:
        results[address] = str(error)
with open(sys.argv[1], "w") as file:
    json.dump(results, file)
"""
)


@functools.cache
def filmed(version):
    with tempfile.TemporaryDirectory() as folder:
        root = write_dataset(Path(folder), version)
        files = [file for file in root.rglob("*") if file.is_file()]
        return {file.relative_to(root).as_posix(): file.read_bytes() for file in files}


def dataset(episodes):
    feature = {"dtype": "float32", "shape": [6], "names": NAMES}
    features = {"observation.state": feature, "action": feature}
    info = {"codebase_version": "v2.1", "fps": 30, "features": features}
    files = {
        "meta/info.json": json.dumps(info).encode(),
        "meta/episodes/chunk-000/file-000.parquet": b"not needed",
        "videos/chunk-000/top/episode_000000.mp4": b"video",
        "images/top/frame_000000.png": b"image",
        "data/chunk-000/preview.mp4": b"video",
    }
    for number in range(episodes):
        time_s = np.arange(30) / 30
        action = 0.4 * np.sin(np.outer(time_s + number, np.arange(1, 7)))
        columns = {"observation.state": (0.9 * action).tolist(), "action": action.tolist()}
        table = pa.table({**columns, "timestamp": time_s, "episode_index": [number] * 30})
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink)
        files[f"data/chunk-000/episode_{number:06}.parquet"] = sink.getvalue().to_pybytes()
    return files


FILES = {"a" * 40: dataset(2), "b" * 40: dataset(1)}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = urlsplit(self.path).path
        self.server.requests.append(unquote(path))
        route = r"(?:/api)?/datasets/lab/(\w+)(?:/(revision|tree|resolve)/([^/]+)/?(.*))?"
        if not (match := re.fullmatch(route, path)):
            return self.answer(404)
        repo, verb, revision, name = (unquote(part or "") for part in match.groups())
        commits = COMMITS | TAGS.get(repo, {})
        commit = revision if revision in FILES else commits.get(revision or "main")
        if repo == "down" or (repo == "half" and name.endswith("1.parquet")):
            return self.answer(501)
        if repo == "absent":
            return self.answer(401, code="RepoNotFound")
        if repo in ("gated", "forbidden") and verb == "resolve":
            return self.answer(403, code="GatedRepo" if repo == "gated" else None)
        if commit is None:
            return self.answer(404, code="RevisionNotFound")
        if repo == "empty" and verb == "tree":
            return self.answer(404, code="EntryNotFound")
        files = FILES[commit] | ({"meta/info.json": b"{"} if repo == "broken" else {})
        if repo.startswith("film"):
            files = filmed("v2.1" if repo == "film2" else "v3.0")
            faults = {"film_lost": (404, "EntryNotFound"), "film_shut": (403, None)}
            if repo in faults and name.endswith(".mp4"):
                return self.answer(faults[repo][0], code=faults[repo][1])
        if repo in ("nested", "film_nested"):
            files = {f"{top}/{file}": files[file] for top in (SUBFOLDER, "other") for file in files}
        if verb == "resolve":
            return self.answer(200, files[name], commit=commit)
        listing = [
            {"type": "file", "path": file, "oid": hashlib.sha1(data).hexdigest()}
            | {"size": 2**40 if repo == "huge" else len(data)}
            for file, data in files.items()
            if file.startswith(name)
        ]
        siblings = [{"rfilename": file} for file in files]
        info = {"id": f"lab/{repo}", "sha": commit, "siblings": siblings}
        return self.answer(200, json.dumps(listing if verb == "tree" else info).encode())

    do_HEAD = do_GET

    def answer(self, status, body=b"", code=None, commit=None):
        self.send_response(status)
        headers = {"Content-Length": str(len(body)), "ETag": f'"{hashlib.sha1(body).hexdigest()}"'}
        for key, value in (headers | {"X-Error-Code": code, "X-Repo-Commit": commit}).items():
            if value:
                self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.requests = []
        threading.Thread(target=hub.serve_forever, args=(0.02,), daemon=True).start()
        yield hub
        hub.shutdown()


@pytest.fixture(scope="module")
def read(server, tmp_path_factory):
    home = tmp_path_factory.mktemp("hub")
    foreign = re.compile("^HF_|^HUGGING|^TRANSFORMERS|proxy", re.IGNORECASE)
    environment = {key: value for key, value in os.environ.items() if not foreign.search(key)}
    environment |= {
        "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        "HF_HOME": str(home),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_XET": "1",
        "NO_PROXY": "*",
    }

    def run(addresses, script=CHILD, **settings):
        command = [sys.executable, "-c", script, home / "results.json", *addresses]
        done = subprocess.run(
            command, env=environment | settings, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done.stderr
        return json.loads((home / "results.json").read_text()), done

    return run


@pytest.fixture(scope="module")
def online(read):
    return read([*GOOD, *OLDER, *REFUSED])


@pytest.mark.parametrize("address", GOOD + OLDER)
def test_an_address_reads_as_the_folder_does(online, tmp_path, address):
    for name, data in FILES[COMMITS["main" if address in GOOD else "old"]].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
    local = truetwin.read_logs(tmp_path, options=truetwin.LogOptions(units="rad"))
    positions = [episode.position.tolist() for episode in local.episodes]
    assert online[0][address] == {"source": address, "positions": positions}


def test_no_video_or_image_is_requested(online, server):
    fetched = {path.split("/", 6)[6] for path in server.requests if "/resolve/" in path}
    tables = {f"data/chunk-000/episode_00000{k}.parquet" for k in (0, 1)}
    assert {name.removeprefix(f"{SUBFOLDER}/") for name in fetched} == {"meta/info.json", *tables}
    assert not [path for path in server.requests if re.search("video|mp4|image|huge/res", path)]


def test_nothing_is_printed(online):
    assert online[1].stdout == ""
    assert "Fetching" not in online[1].stderr


@pytest.mark.parametrize("address", REFUSED)
def test_errors_name_the_cause(online, address):
    assert re.search(REFUSED[address], online[0][address]["error"])


def test_offline_the_cache_serves(online, read, server):
    before = len(server.requests)
    cached = [*GOOD, *OLDER]
    absent = ["hf://lab/new", "hf://lab/half", "hf://lab/nested/other"]
    results, done = read([*cached, *absent], HF_HUB_OFFLINE="1")
    for address in cached:
        assert results[address] == online[0][address]
    assert "read from the cache" in done.stderr
    for address in absent:
        assert re.search("no whole copy in the cache.*offline", results[address]["error"])
    assert len(server.requests) == before


def test_a_video_is_fetched_when_its_frames_are_asked_for(read, server):
    paths = os.pathsep.join([*sys.path])
    whole = ["hf://lab/film2", "hf://lab/film3", f"hf://lab/film_nested/{SUBFOLDER}"]
    lost, shut = "hf://lab/film_lost", "hf://lab/film_shut"
    before = len(server.requests)
    read([*whole, lost, shut])
    assert not [path for path in server.requests[before:] if re.search("mp4|meta/epi", path)]

    results, done = read([*whole, lost, shut], WATCHER, PYTHONPATH=paths)
    assert [results[address] for address in whole] == [[43, 49]] * 3
    video = "videos/observation.images.front/chunk-000/file-000.mp4"
    assert results[lost] == f"{lost}/{video} is missing."
    assert results[shut].startswith(f"Cannot fetch {shut}/{video}: the Hub refuses access")
    assert not done.stdout
    assert {path for path in server.requests if re.search("film2.*mp4", path)} == {
        f"/datasets/lab/film2/resolve/{COMMITS['main']}/videos/chunk-000/observation.images.front"
        "/episode_000001.mp4"
    }

    results, _ = read([*whole, shut], WATCHER, PYTHONPATH=paths, HF_HUB_OFFLINE="1")
    assert [results[address] for address in whole] == [[43, 49]] * 3
    assert "not in the cache" in results[shut]
    del server.requests[before:]  # Other tests hold that no video was ever requested.


def test_without_the_client_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(truetwin.TruetwinError, match=r'pip install "\.\[hub\]"'):
        truetwin.read_logs("hf://lab/arm")
