import io
import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from zipfile import ZipFile

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fastapi.testclient import TestClient
from PIL import Image
from sounding import numbers_in, seconds_heard, sounding_video
from toy import COLOURS, colour_video, flat, write

from reelseek import Data, ReelseekError, TrainOptions
from reelseek.server import guard, uploads, video_routes
from reelseek.server.app import create_app
from reelseek.server.running import serve


def connect(videos, **options):
    return TestClient(create_app(videos, **options), "http://127.0.0.1:8000")


@pytest.fixture
def client(filled):
    with connect(filled) as client:
        yield client


def ids(response):
    assert response.status_code == 200, response.text
    return [hit["video_id"] for hit in response.json()["hits"]]


def wait_until(is_so):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_search_gives_the_apis_hits_also_under_load(client, filled):
    queries = list(COLOURS) * 6
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda q: client.get("/api/search", params={"q": q, "k": 2}).json(), queries))
    for query, answer in zip(queries, answers, strict=True):
        assert answer["hits"] == [pytest.approx(vars(hit)) for hit in filled.search(query, k=2)]


def test_new_extractions_appear_without_a_restart(client, filled, folder):
    filled.extract(colour_video(folder / "new.mp4", "cyan"))
    wait_until(lambda: ids(client.get("/api/search?q=cyan"))[0] == "new.mp4")
    assert client.get("/api/health").json()["videos"] == 4


@pytest.mark.parametrize("error", [ReelseekError("the disk is away"), RuntimeError("the disk is away")])
def test_a_failed_renewal_is_told_and_outlived(client, filled, folder, monkeypatch, error):
    def fail(*_):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(filled.searcher, "scorer", fail)
        filled.extract(colour_video(folder / "new.mp4", "cyan"))
        wait_until(lambda: client.get("/api/health").json()["status"] == "behind")
        assert client.get("/api/health").json()["detail"] == "the disk is away"
        assert ids(client.get("/api/search?q=red"))[0] == "a.mp4"
    wait_until(lambda: client.get("/api/health").json()["status"] == "ok")
    assert ids(client.get("/api/search?q=cyan"))[0] == "new.mp4"


def test_slow_requests_hold_up_no_others(client, filled, monkeypatch):
    """More thumbnails wait than the server has threads, and one search with them."""
    free, waiting = threading.Event(), []

    def slowed(work, is_slow):
        def slow(*arguments):
            if is_slow(arguments[0]):
                waiting.append(work)
                free.wait()
            return work(*arguments)

        return slow

    monkeypatch.setattr(video_routes, "still", slowed(video_routes.still, bool))
    monkeypatch.setattr(filled.searcher, "by_text", slowed(filled.searcher.by_text, lambda texts: "slow" in texts))
    with ThreadPoolExecutor(60) as pool:
        try:
            paths = [*(f"/api/thumbnail?id=a.mp4&t={number / 50}" for number in range(50)), "/api/search?q=slow"]
            slow = [pool.submit(client.get, path) for path in paths]
            wait_until(lambda: len(set(waiting)) == 2)
            assert ids(pool.submit(client.get, "/api/search?q=red").result(30))[0] == "a.mp4"
            assert pool.submit(client.get, "/api/preview?id=a.mp4").result(30).status_code == 200
            assert not any(each.done() for each in slow)
        finally:
            free.set()
    assert {each.result().status_code for each in slow} == {200}


SERVE_READ_ONLY = """
import errno, json, os, sys

def refuse_writing(event, arguments):
    writes = event in ("os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.utime") or (
        event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    )
    if writes and str(arguments[0]).startswith(sys.argv[1]):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(arguments[0]))

sys.addaudithook(refuse_writing)
sys.modules["torch"] = None
from fastapi.testclient import TestClient
from reelseek import Collection
from reelseek.server.running import create_app

with TestClient(create_app(Collection(sys.argv[1])), "http://127.0.0.1") as client:
    answers = [client.get(f"/api/{path}") for path in sys.argv[2:]]
print(json.dumps([[each.status_code for each in answers], answers[0].json()]))
"""


def test_serving_needs_neither_a_writable_store_nor_torch(filled):
    """Permissions do not bind root, so Python's audit hook stands in for a read-only disk."""
    paths = ["search?q=blue", "search/like?id=a.mp4", "match?id=a.mp4&q=red", "health", "videos"]
    paths += [f"{route}?id=b.mp4&start=0&end=1" for route in ("video", "thumbnail", "stream", "preview", "cut")]
    before = sorted(filled.path.rglob("*"))
    done = subprocess.run([sys.executable, "-c", SERVE_READ_ONLY, filled.path, *paths], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    statuses, found = json.loads(done.stdout)
    assert (statuses, found["hits"][0]["video_id"]) == ([200] * len(paths), "b.mp4")
    assert sorted(filled.path.rglob("*")) == before


def test_search_by_id_and_upload(client):
    assert sorted(ids(client.get("/api/search/like?id=a.mp4"))) == ["b.mp4", "trips/c.mp4"]
    Image.fromarray(flat("yellow")).save(picture := io.BytesIO(), "png")
    assert (
        ids(client.post("/api/search/upload", files={"file": ("../../x.PNG", picture.getvalue())}))[0] == "trips/c.mp4"
    )
    refused = client.post("/api/search/upload", files={"file": ("x.mp4", b"not a video")})
    assert (refused.status_code, refused.json()["detail"][:33]) == (400, "Cannot read 'x.mp4': not a video,")


def test_verification(client, tmp_path):
    assert client.get("/api/verify?a=b.mp4&b=b.mp4").json()["same"]
    upload = {"b": ("v.mp4", colour_video(tmp_path / "v.mp4", "green", "red", "blue").read_bytes())}
    assert [
        each["kind"] for each in client.post("/api/verify?reference=b.mp4", files=upload).json()["differences"]
    ] == ["extra"]


def test_pictures_streams_and_previews(client, folder):
    thumbnail = Image.open(io.BytesIO(client.get("/api/thumbnail?id=b.mp4&t=3").content))
    assert np.abs(np.asarray(thumbnail).mean((0, 1)) - COLOURS["blue"]).max() < 6
    part = client.get("/api/stream?id=b.mp4", headers={"Range": "bytes=10-19"})
    assert (part.status_code, part.content) == (206, (folder / "b.mp4").read_bytes()[10:20])
    frames = list(av.open(io.BytesIO(client.get("/api/preview?id=b.mp4&t=2").content)).decode(video=0))
    assert np.abs(frames[0].to_ndarray(format="rgb24").mean((0, 1)) - COLOURS["blue"]).max() < 8
    match = client.get("/api/match?id=b.mp4&q=blue").json()
    assert (match["seconds"], np.argmax(match["scores"])) == ([0, 1, 2, 3], 2)


FILE_ROUTES = ("stream", "thumbnail", "preview", "cut")


def statuses(client, video_id, routes=FILE_ROUTES):
    asked = {"id": video_id, "start": 0, "end": 0.1}
    return {client.get(f"/api/{route}", params=asked).status_code for route in routes}


def test_only_stored_videos_are_reachable(client, filled, tmp_path):
    outside = write(tmp_path / "outside.mp4", [flat("red")])
    assert statuses(client, str(outside), (*FILE_ROUTES, "video", "search/like")) == {404}
    assert client.get("/api/verify", params={"a": "a.mp4", "b": str(outside)}).status_code == 404
    (tmp_path / "secret.mp4").write_text("secret")
    table = {"video_id": ["s", "v"], "vector": [[1.0], [2.0]], "path": [str(tmp_path / "secret.mp4"), str(outside)]}
    pq.write_table(pa.table(table), tmp_path / "a.parquet")
    filled.import_vectors(tmp_path / "a.parquet", feature="f")
    assert (statuses(client, "s"), statuses(client, "v")) == ({400}, {200})


@pytest.mark.parametrize("knows", ["nothing", "the size"])
def test_a_path_that_a_foreign_store_lists_is_not_served(client, filled, tmp_path, monkeypatch, knows):
    private, feature = colour_video(tmp_path / "private.mp4", "white"), type(filled.store.feature("colours"))
    held = filled.store.feature("colours").get("a.mp4")
    stamp = {"size": private.stat().st_size, "mtime_ns": private.stat().st_mtime_ns}
    listed = replace(held.video, path=str(private), **({"fingerprint": 0} if knows == "nothing" else stamp))
    monkeypatch.setattr(feature, "get", lambda *_: replace(held, video=listed))
    assert statuses(client, "a.mp4") == {404}
    hits = {"hits": [{"video_id": "a.mp4", "start_seconds": 0, "end_seconds": 1}]}
    assert client.post("/api/export", json=hits).status_code == 404


def test_a_changed_or_moved_file_gets_its_path_and_a_remedy(client, folder):
    os.utime(folder / "a.mp4", (0, 0))
    assert statuses(client, "a.mp4") == {200}
    colour_video(folder / "a.mp4", "white")
    (folder / "b.mp4").unlink()
    (folder / "trips" / "c.mp4").unlink()
    os.mkfifo(folder / "trips" / "c.mp4")
    for name, words in (("a.mp4", "has changed"), ("b.mp4", "if it has moved"), ("trips/c.mp4", "has changed")):
        details = client.get("/api/video", params={"id": name}).json()
        assert (statuses(client, name), details["has_file"]) == ({404}, False)
        assert words in details["trouble"] and str(folder / name) in details["trouble"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("my list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n"),
        ("my list.ffconcat", "ffconcat version 1.0\nfile {}\n"),
        ("my notes.txt", "{}\n" * 100),
    ],
)
def test_uploads_that_are_not_videos_are_refused_by_name(client, folder, name, text):
    upload = (name, text.replace("{}", str(folder / "a.mp4")))
    for route, field in (("search/upload", "file"), ("uploads", "file"), ("verify?reference=a.mp4", "b")):
        refused = client.post(f"/api/{route}", files={field: upload})
        assert refused.status_code == 400
        assert f"'{name}': not a video" in refused.json()["detail"]


def test_the_latest_uploads_can_be_played(client, tmp_path, monkeypatch):
    monkeypatch.setattr(uploads, "_MOST_KEPT", 2)
    upload = {"file": ("take.avi", sounding_video(tmp_path / "take.avi", 2, 5, "mpeg4", "pcm_s16le").read_bytes())}
    first, _, last = (client.post("/api/uploads", files=upload).json() for _ in range(3))
    assert (last["duration_seconds"], last["fps"], last["has_sound"], last["media_type"]) == (2, 5, True, None)
    preview = client.get("/api/preview", params={"id": last["video_id"], "t": 1})
    assert (numbers_in(io.BytesIO(preview.content)), statuses(client, first["video_id"])) == ([5, 6, 7, 8, 9], {404})


def test_cuts_and_timelines(client, filled, folder):
    filled.extract(sounding_video(folder / "né 1.mp4", 6))
    cut = client.get("/api/cut", params={"id": "né 1.mp4", "start": 2, "end": 3, "pad": 0.5})
    assert (numbers_in(io.BytesIO(cut.content)), seconds_heard(io.BytesIO(cut.content), 1)) == ([*range(15, 35)], [2])
    assert cut.headers["content-disposition"].endswith("n%C3%A9_1_0m02s-0m04s.mp4")
    answer = client.get("/api/search?q=blue&k=1").json()
    assert ZipFile(io.BytesIO(client.post("/api/export", json=answer).content)).namelist() == ["01_b_0m02s-0m04s.mp4"]
    assert "00:00:02:00 00:00:04:00" in client.post("/api/export?format=edl", json=answer).text
    assert "no span from 3 to 2" in client.get("/api/cut?id=b.mp4&start=3&end=2").json()["detail"]


def test_limits_are_clear_refusals(client, monkeypatch):
    monkeypatch.setattr(guard, "MOST_UPLOAD_BYTES", 1000)
    for response, status, word in (
        (client.get("/api/search?q=red&k=1001"), 422, "k: "),
        (client.get("/api/search", params={"q": "x" * 2001}), 422, "2000 characters"),
        (client.get("/api/search?q=+"), 400, "empty"),
        (client.get("/api/thumbnail?id=a.mp4&t=nan"), 422, "t: "),
        (client.post("/api/search/upload", files={"file": ("a.mp4", bytes(2000))}), 413, "limited"),
        (client.get("/api/health", headers={"Host": "other.example"}), 400, "localhost"),
        (client.get("/api/health", headers={"Sec-Fetch-Site": "cross-site"}), 403, "Other sites"),
    ):
        assert (response.status_code, word in response.json()["detail"]) == (status, True)


def test_a_token_guards_everything(filled):
    with pytest.raises(ReelseekError, match="Set REELSEEK_TOKEN"):
        serve(filled, host="0.0.0.0")
    with connect(filled, token="open-sesame", hosts=None) as client:
        assert [
            client.get(path).status_code for path in ("/", "/?token=wrong", "/api/stream?id=a.mp4", "/openapi.json")
        ] == [401] * 4
        assert client.get("/api/health", headers={"Authorization": "Bearer open-sesame"}).status_code == 200
        assert client.get("/?token=open-sesame").url.query == b""
        assert "/api/search" in client.get("/openapi.json").json()["paths"]


@pytest.mark.parametrize("token", ["a+b/c+d==", "50%25&more", "two words é"])
def test_a_token_works_as_it_is_pasted_and_keeps_to_its_own_cookie(filled, token):
    with connect(filled, token=token) as client, connect(filled, token="another-token") as other:
        assert client.get("/api/health", headers={"Authorization": f"Bearer {token}".encode()}).status_code == 200
        assert client.get("/", params={"token": token}).status_code == 200
        client.cookies.clear()
        assert (client.get(f"/?token={token}").status_code, other.get("/?token=another-token").status_code) == (
            200,
            200,
        )
        client.cookies.update(other.cookies)
        assert (len(client.cookies), client.get("/api/health").status_code) == (2, 200)


def test_a_models_feature_weights(videos, captioned):
    videos.train(Data(captions=captioned), head="laff", name="m", options=TrainOptions(epochs=1))
    with connect(videos, model="m") as client:
        match = client.get("/api/match?id=v1&q=thing1").json()
    assert (list(match["video_weights"]), sum(match["text_weights"].values())) == (
        ["words", "motion"],
        pytest.approx(1),
    )
