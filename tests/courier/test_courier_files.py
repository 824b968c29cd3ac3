"""The courier's demonstrations and submissions, whole and broken."""

import hashlib
import io
import json
import pickle
import shutil
import struct
import zipfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from support.courier import Courier

import truetwin
from truetwin.courier.demonstrations import read_demonstrations
from truetwin.courier.submission import Submission, read_submission, write_submission

SHAPES = {"w1": (397, 48), "b1": (48,), "w2": (48, 32), "b2": (32,), "w3": (32, 6), "b3": (6,)}
FILES = ("observations", "actions", "action_masks", "demo_kind", "episode_offsets")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    return truetwin.demonstrate_courier(tmp_path_factory.mktemp("courier") / "demos").out


@pytest.fixture
def demos(tmp_path):
    return truetwin.demonstrate_courier(tmp_path / "demos", normal=3, recovery=1).out


def load(folder):
    return [np.load(folder / f"train_{name}.npy") for name in FILES]


def test_the_five_arrays_have_the_stated_layout(recorded):
    arrays = load(recorded)
    steps, kinds, offsets = len(arrays[0]), *arrays[3:]
    assert [own.shape for own in arrays] == [(steps, 397), (steps,), (steps, 6), (steps,), (441,)]
    assert [own.dtype.name for own in arrays] == ["float32", "int64", "bool", "int64", "int64"]
    assert (offsets[0], offsets[-1]) == (0, steps)
    np.testing.assert_array_equal(kinds, np.repeat([0] * 400 + [1] * 40, np.diff(offsets)))
    assert len(read_demonstrations(recorded).maps) == 440


def test_episodes_are_the_reference_experts_deliveries(recorded):
    observations, actions, masks, _, offsets = load(recorded)
    episodes = list(pairwise(offsets))
    for first, end in episodes[:20] + episodes[400:]:
        state = Courier.seen_in(observations[first])
        assert end - first == state.shortest()
        for row in range(first, end):
            np.testing.assert_array_equal(observations[row], state.observation())
            assert (actions[row], masks[row].tolist()) == (state.expert(), state.mask())
            state = state.after(actions[row])
    loaded = observations[offsets[:-1], 388]
    assert not loaded[:400].any()
    assert 5 < loaded[400:].sum() < 35  # Pushes come on both legs of the route.


def test_the_manifest_has_every_digest_and_validation_has_no_labels(recorded):
    files = [
        file
        for file in recorded.iterdir()
        if file.name not in ("manifest.json", ".truetwin-receipt")
    ]
    digests = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
    assert json.loads((recorded / "manifest.json").read_text())["sha256"] == digests
    scenarios = json.loads((recorded / "validation_scenarios.json").read_text())["scenarios"]
    assert " ".join(scenarios[0]) == "walls depots package destination start stalled_steps"
    seen = {tuple(np.flatnonzero(row)) for row in load(recorded)[0][:, :64]}
    assert not seen & {tuple(8 * row + col for row, col in own["walls"]) for own in scenarios}


def test_a_seed_fixes_the_demonstrations_and_only_force_replaces_them(demos):
    before = (demos / "manifest.json").read_bytes()
    with pytest.raises(truetwin.TruetwinError, match="--force"):
        truetwin.demonstrate_courier(demos, normal=3, recovery=1)
    for seed in (1, 0):
        truetwin.demonstrate_courier(demos, normal=3, recovery=1, seed=seed, force=True)
        assert ((demos / "manifest.json").read_bytes() == before) == (seed == 0)


def test_a_changed_array_is_caught_by_its_digest(demos):
    np.save(demos / "train_demo_kind.npy", 1 - load(demos)[3])
    with pytest.raises(truetwin.TruetwinError, match=r"train_demo_kind.npy has changed"):
        read_demonstrations(demos)
    (demos / "manifest.json").write_text('{"sha256": "in a layout of its own"}')
    assert read_demonstrations(demos).demo_kind[0] == 1


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("observations", lambda own: own[:, :-1], "must be N x 397"),
        ("observations", lambda own: own * np.nan, "outside -1 to 1 in row 0"),
        ("observations", lambda own: own * 0, "not a map of 8 walls"),
        ("actions", lambda own: own[1:], "rows, for"),
        ("actions", lambda own: own + 1, "outside 0 to 5"),
        ("actions", lambda own: own * 0 + 5, "its mask forbids in row 0"),
        ("actions", lambda own: own / 1, "Convert it to integers"),
        ("actions", lambda own: own.astype(object), "pickled objects are never read"),
        ("demo_kind", lambda own: own + 1, "neither 0 nor 1"),
        ("episode_offsets", lambda own: own[:-1], "does not rise from 0"),
    ],
)
def test_a_broken_array_is_named_with_its_fault(demos, name, change, cause):
    (demos / "manifest.json").unlink()
    file = demos / f"train_{name}.npy"
    np.save(file, change(np.load(file)))
    with pytest.raises(truetwin.TruetwinError, match=f"{file.name}.*{cause}"):
        read_demonstrations(demos)


def test_missing_demonstrations_are_named(demos):
    (demos / "train_actions.npy").unlink()
    with pytest.raises(truetwin.TruetwinError, match=r"train_actions.npy does not exist"):
        read_demonstrations(demos)
    shutil.rmtree(demos)
    with pytest.raises(truetwin.TruetwinError, match="truetwin demonstrate courier"):
        read_demonstrations(demos)


def weights(**changes):
    rng = np.random.default_rng(0)
    arrays = {name: rng.normal(size=shape).astype(np.float32) for name, shape in SHAPES.items()}
    return {name: own for name, own in (arrays | changes).items() if own is not None}


def npz(save=np.savez, **changes):
    save(buffer := io.BytesIO(), **weights(**changes))
    return buffer.getvalue()


def submit(folder, changes=(), method=zipfile.ZIP_DEFLATED):
    """Write a submission as anyone might, without truetwin."""
    entries = {"manifest.json": "{}", "policy.npz": npz()} | dict(changes)
    with zipfile.ZipFile(folder / "own.zip", "w", method) as archive:
        for name, data in entries.items():
            if data is not None:
                archive.writestr(name, data)
    return folder / "own.zip"


def refusal(path):
    with pytest.raises(truetwin.TruetwinError) as caught:
        truetwin.grade("courier", policy=path, seeds=1)
    assert str(path) in str(caught.value)
    return str(caught.value)


def last_is(value):
    return np.array([0, 0, 0, 0, 0, value], np.float32)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_anyones_valid_submission_is_read(tmp_path, save):
    changes = {"b3": last_is(-1000), "w2": np.asfortranarray(weights()["w2"]).astype(">f4")}
    read = read_submission(submit(tmp_path, {"policy.npz": npz(save, **changes)}))
    np.testing.assert_equal(dict(read.arrays), weights(**changes))


def test_our_submission_opens_without_truetwin(tmp_path):
    write_submission(tmp_path / "ours.zip", Submission(weights(), {"seed": 3}))
    with zipfile.ZipFile(tmp_path / "ours.zip") as archive:
        assert archive.namelist() == ["manifest.json", "policy.npz"]
        assert json.loads(archive.read("manifest.json"))["seed"] == 3
        np.testing.assert_equal(dict(np.load(io.BytesIO(archive.read("policy.npz")))), weights())
    with pytest.raises(truetwin.TruetwinError, match="from -1000 to 1000"):
        write_submission(tmp_path / "bad.zip", Submission(weights(b3=last_is(2000)), {}))
    assert not (tmp_path / "bad.zip").exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"notes.txt": ""}, "extra entry 'notes.txt'"),
        ({"folder/": ""}, "extra entry 'folder/'"),
        ({"manifest.json": None, "own/manifest.json": "{}"}, "at its root"),
        ({"policy.npz": None}, "lacks 'policy.npz'"),
        ({"manifest.json": "[]"}, "not a JSON object"),
        ({"manifest.json": "{"}, "not JSON"),
        ({"manifest.json": "{}".ljust(2**20 + 1)}, "manifest.json unpacks to 1,048,577 bytes"),
        ({"policy.npz": bytes(2**21)}, "policy.npz unpacks to 2,097,152 bytes"),
        ({"policy.npz": pickle.dumps({})}, "policy.npz is damaged, or not a zip"),
    ],
)
def test_wrong_entries_are_refused_by_name(tmp_path, changes, cause):
    assert cause in refusal(submit(tmp_path, changes))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"w4": last_is(0)}, "extra entry 'w4.npy'"),
        ({"b2": None}, "lacks 'b2.npy'"),
        ({"w1": np.zeros((48, 397), np.float32)}, "Transpose it to (397, 48)"),
        ({"b3": np.zeros((1, 6), np.float32)}, "b3 has the shape (1, 6). It must be (6,)"),
        ({"b3": np.zeros(6)}, "b3 is float64"),
        ({"b3": np.zeros(6, np.int32)}, "b3 is int32"),
        ({"b3": last_is(1000.5)}, "b3[5] is 1000.5"),
        ({"b3": last_is(-1001)}, "b3[5] is -1001"),
        ({"b3": last_is(np.nan)}, "b3[5] is nan"),
        ({"b3": last_is(np.inf)}, "b3[5] is inf"),
        ({"w1": np.zeros(2**19, np.float32)}, "w1.npy unpacks to 2,097,280 bytes"),
    ],
)
def test_wrong_arrays_are_refused_by_name(tmp_path, changes, cause):
    assert cause in refusal(submit(tmp_path, {"policy.npz": npz(np.savez_compressed, **changes)}))


def test_a_pickle_is_refused_and_never_run(tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    path = submit(tmp_path, {"policy.npz": npz(b3=np.array([Marker()] * 6))})
    assert "pickled objects are never read" in refusal(path)
    assert not (tmp_path / "ran").exists()


def test_damaged_and_unusual_archives_are_refused(tmp_path):
    assert "Store or deflate it" in refusal(submit(tmp_path, method=zipfile.ZIP_BZIP2))
    path = submit(tmp_path)
    with pytest.warns(UserWarning, match="Duplicate"), zipfile.ZipFile(path, "a") as archive:
        archive.writestr("manifest.json", "{}")
    assert "repeats 'manifest.json'" in refusal(path)
    path.write_bytes(submit(tmp_path).read_bytes()[:-100])
    assert "damaged, or not a zip" in refusal(path)
    path.write_bytes(bytes(2**22))
    assert "the limit is 3 MiB" in refusal(path)
    assert "does not exist" in refusal(tmp_path / "none.zip")


def test_an_entry_that_understates_its_size_is_refused(tmp_path):
    path, size = submit(tmp_path, {"manifest.json": "{}".ljust(2**21)}), struct.Struct("<I")
    path.write_bytes(path.read_bytes().replace(size.pack(2**21), size.pack(2)))
    assert "damaged" in refusal(path)
