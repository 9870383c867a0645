import io
import time
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fastapi.testclient import TestClient
from PIL import Image
from toy import COLOURS, colour_video, flat, write

from reelseek import Data, ReelseekError, TrainOptions
from reelseek.server import guard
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


def test_search_gives_the_apis_hits_also_under_load(client, filled):
    queries = list(COLOURS) * 6
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda q: client.get("/api/search", params={"q": q, "k": 2}).json(), queries))
    for query, answer in zip(queries, answers, strict=True):
        assert answer["hits"] == [pytest.approx(vars(hit)) for hit in filled.search(query, k=2)]


def test_new_extractions_appear_without_a_restart(client, filled, folder):
    filled.extract(colour_video(folder / "new.mp4", "cyan"))
    deadline = time.monotonic() + 30
    while ids(client.get("/api/search?q=cyan"))[0] != "new.mp4":
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert client.get("/api/health").json()["videos"] == 4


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


def test_only_stored_videos_are_reachable(client, filled, tmp_path):
    outside = write(tmp_path / "outside.mp4", [flat("red")])
    (tmp_path / "secret.txt").write_text("secret")
    pq.write_table(
        pa.table({"video_id": ["s"], "vector": [[1.0]], "path": [str(tmp_path / "secret.txt")]}), tmp_path / "a.parquet"
    )
    filled.import_vectors(tmp_path / "a.parquet", feature="f")
    assert client.get("/api/stream?id=s").status_code == 404
    for route in ("stream", "thumbnail", "preview", "video", "search/like"):
        assert client.get(f"/api/{route}", params={"id": str(outside)}).status_code == 404
    assert client.get("/api/verify", params={"a": "a.mp4", "b": str(outside)}).status_code == 404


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


def test_a_models_feature_weights(videos, captioned):
    videos.train(Data(captions=captioned), head="laff", name="m", options=TrainOptions(epochs=1))
    with connect(videos, model="m") as client:
        match = client.get("/api/match?id=v1&q=thing1").json()
    assert (list(match["video_weights"]), sum(match["text_weights"].values())) == (
        ["words", "motion"],
        pytest.approx(1),
    )
