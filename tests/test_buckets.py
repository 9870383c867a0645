"""Videos in S3, against SeaweedFS on loopback. Every client has that endpoint, a region and dummy keys."""

import io
import os
import secrets
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from pathlib import Path

import av
import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image
from sounding import numbers_in, seconds_heard, sounding_video
from toy import COLOURS, COLOURS_FEATURE, colour_video, flat, number_of, numbered, write

from reelseek import Collection, ReelseekError
from reelseek.benchmarks.robustness import QUICK_COMMITS, stored_count
from reelseek.benchmarks.s3_server import KEY_ID, SECRET, Relay, running_server, weed_program
from reelseek.core import objects, s3
from reelseek.core.places import file_at
from reelseek.extract import watching
from reelseek.extract.media.reading import open_source
from reelseek.extract.media.sound import Sound
from reelseek.extract.sources import survey
from reelseek.server.app import create_app

pytestmark = pytest.mark.slow
SRT = "1\n00:00:00,500 --> 00:00:01,500\n{}\n"


@pytest.fixture(scope="module")
def server():
    if not weed_program():
        (pytest.fail if os.environ.get("REELSEEK_REQUIRE_S3") else pytest.skip)("needs SeaweedFS's weed on PATH")
    with running_server() as server:
        yield server


@pytest.fixture(autouse=True)
def network(server, monkeypatch):
    """All requests go through it."""
    relay = Relay(server.port)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in server.environment(relay.port).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("REELSEEK_S3_RETRY_SECONDS", "0.1")
    s3.trust_bucket("s3://videos")
    yield relay
    relay.close()


class Prefix(str):
    def put(self, name, content):
        self.server.put(f"{self.key}/{name}", content)
        return f"{self}/{name}"

    def delete(self, name):
        self.server.client.delete(f"{self.key}/{name}")

    def upload(self, folder):
        self.server.upload(folder, self.key)
        return self


@pytest.fixture
def prefix(server):
    key = secrets.token_hex(4)
    prefix = Prefix(f"s3://videos/{key}")
    prefix.server, prefix.key = server, key
    return prefix


@pytest.fixture
def fetched(videos, folder, prefix):
    videos.extract(prefix.upload(folder), features=COLOURS_FEATURE)
    return videos


def contents(collection, feature="colours"):
    held = collection.store.feature(feature)
    entries = map(held.entry, range(len(held)))
    return {e.video.id: (e.status, e.duration_seconds, e.seconds.tolist(), e.frames.tolist()) for e in entries}


def counts(outcome):
    return outcome.done, outcome.failed, outcome.skipped, outcome.moved, outcome.missing


def grainy(count):
    """Numbered frames that hardly compress."""
    grain = np.random.default_rng(0).integers(0, 24, (count, 240, 320, 3), np.uint8)
    return list(np.array(numbered(count, (320, 240))) + grain)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "large.mp4"
    sounding_video(path, 25, frames=grainy(250), qp="1", preset="ultrafast")
    assert path.stat().st_size > 3 * objects.WHOLE_BYTES
    return path


def test_a_bucket_gives_what_its_folder_gives(videos, folder, prefix, tmp_path, cli):
    for name in ("a b#c?d=1&e.mp4", "100%25 +plus.mp4", "été/日本.MOV", "a_proxy.mp4", ".hidden.mp4", "@eaDir/x.mp4"):
        colour_video(folder / name, "blue", "red")
    (folder / "no-suffix").write_bytes((folder / "b.mp4").read_bytes())
    write(folder / "c.mkv", numbered(20))
    (folder / "broken.mp4").write_bytes(b"not a video" * 100)
    (folder / "notes.md").write_text("notes")
    (folder / "a.en.srt").write_text(SRT.format("hello there"))
    local = Collection(tmp_path / "local", device="cpu")
    expected = local.extract(folder, features=COLOURS_FEATURE)
    [outcome] = cli("extract", f"{prefix.upload(folder)}/", "--features", COLOURS_FEATURE, "--json", status=3).rows
    assert (outcome["done"], outcome["failed"], outcome["words"]) == (8, 1, {"subtitles": 1})
    assert outcome["passed_over"] == expected.passed_over
    assert contents(videos) == contents(local)
    assert videos.info().sources == [prefix]
    assert videos.search("hello there")[0].path == f"{prefix}/a.mp4"
    assert {hit.video_id for hit in videos.search("red", folder=f"{prefix}/trips")} == {"trips/c.mp4"}
    assert counts(videos.extract()) == (0, 0, 9, 0, 0)


def test_a_rerun_follows_changes_and_reads_nothing_else(fetched, folder, prefix, network):
    network.requests = 0
    assert counts(fetched.extract()) == (0, 0, 3, 0, 0)
    assert network.requests == 2
    prefix.put("a.mp4", colour_video(folder / "a.mp4", "green"))
    prefix.put("moved/b2.mp4", folder / "b.mp4")
    prefix.put("moved/b2.srt", SRT.format("new words").encode())
    prefix.delete("b.mp4")
    prefix.delete("trips/c.mp4")
    outcome = fetched.extract()
    assert (outcome.frames, outcome.moved, outcome.missing_videos) == (2, 1, ["trips/c.mp4"])
    assert outcome.words == {"subtitles": 1}
    network.requests = 0
    hits = fetched.search("green")
    assert {hit.video_id: hit.missing for hit in hits} == {"a.mp4": False, "moved/b2.mp4": False, "trips/c.mp4": True}
    assert (hits[0].video_id, network.requests) == ("a.mp4", 0)
    assert fetched.remove(missing=True) == 1
    assert fetched.remove(f"{prefix}/a.mp4") == 1
    assert fetched.extract().passed_over == {"removed from the store": 1}
    assert (fetched.ids(), fetched.info().sources) == (["moved/b2.mp4"], [prefix])
    fetched.remove(source=f"{prefix}/")
    assert fetched.info().sources == []


def test_an_etag_tells_a_change_within_the_second():
    from datetime import UTC, datetime

    def stamp(etag, microseconds):
        return s3._stat_of(
            {"size": 1, "e_tag": etag, "last_modified": datetime(2024, 1, 1, 0, 0, 0, microseconds, UTC)}
        )

    assert stamp('"a"', 0).st_mtime_ns == stamp("a", 5000).st_mtime_ns != stamp('"b"', 0).st_mtime_ns


def test_a_library_keeps_its_vectors_on_the_way_to_a_bucket_and_back(filled, folder, prefix, large, tmp_path):
    (folder / "large.mp4").write_bytes(large.read_bytes())
    filled.extract()
    assert counts(filled.extract(prefix.upload(folder))) == (0, 0, 4, 4, 0)
    other = Collection(tmp_path / "other", device="cpu")
    other.extract(prefix, features=COLOURS_FEATURE)
    assert counts(other.extract(folder)) == (0, 0, 4, 4, 0)


def test_a_large_object_is_not_read_whole(videos, prefix, large, network, tmp_path):
    local = Collection(tmp_path / "local", device="cpu")
    local.extract(large, features=COLOURS_FEATURE, fps=0.25)
    videos.extract(prefix.put("large.mp4", large), features=COLOURS_FEATURE, fps=0.25)
    assert contents(videos) == contents(local)
    assert network.bytes_answered < 0.2 * large.stat().st_size
    time.sleep(1)
    prefix.put("large.mp4", large)
    assert counts(videos.extract()) == (0, 0, 1, 0, 0)
    assert network.bytes_answered < 0.25 * large.stat().st_size


def remuxed(source, target, shift=0, **options):
    with av.open(str(source)) as given, av.open(str(target), "w", options=options) as made:
        streams = [made.add_stream_from_template(stream) for stream in given.streams]
        for packet in given.demux():
            if packet.size:
                ticks = round(shift / packet.time_base)
                packet.pts, packet.dts = packet.pts - ticks, packet.dts - ticks
                packet.stream = streams[packet.stream.index]
                made.mux(packet)
    return target


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    return path


def plain(folder, **options):
    return sounding_video(folder / "plain.mp4", 10, **options)


@pytest.mark.parametrize(
    ("make", "by_index"),
    [
        (lambda at: plain(at, bf="3"), True),
        (lambda at: plain(at, **{"x264-params": "open-gop=1:scenecut=0:b-adapt=0"}), True),
        (lambda at: plain(at, codec="libx265", **{"x265-params": "log-level=none:keyint=12"}), True),
        (lambda at: plain(at, codec="libvpx-vp9"), True),
        (lambda at: plain(at, frames=numbered(40)), True),
        (lambda at: remuxed(plain(at), at / "edited.mov", shift=0.55), True),
        (lambda at: remuxed(plain(at), at / "pieces.mp4", movflags="frag_keyframe+empty_moov"), True),
        (lambda at: remuxed(plain(at), at / "dash.mp4", movflags="frag_keyframe+global_sidx"), None),
        (lambda at: cut_short(remuxed(plain(at), at / "short.mp4", movflags="faststart")), False),
        (lambda at: remuxed(plain(at), at / "a.mkv"), False),
        (lambda at: remuxed(plain(at), at / "a.ts"), False),
    ],
)
def test_the_index_gives_the_timeline_that_reading_gives(make, by_index, prefix, tmp_path, monkeypatch):
    monkeypatch.setattr(objects, "_BLOCK_BYTES", 1024)
    monkeypatch.setattr(objects, "WHOLE_BYTES", 8192)
    path = make(tmp_path)
    local, remote = open_source(path), open_source(file_at(prefix.put(path.name, path)))
    assert by_index in (remote._reads_ranges, None)
    assert (remote.damage, remote.timeline.duration_seconds) == (local.damage, local.timeline.duration_seconds)
    assert remote.timeline.seconds.tolist() == local.timeline.seconds.tolist()
    assert remote.timeline.keyframes.tolist() == local.timeline.keyframes.tolist()
    wanted = np.array([0, 12, 23, 24, len(local.timeline.seconds) - 1])
    seen = [
        [number_of(picture.image(picture.size)) for _, picture in each.pictures(wanted)] for each in (local, remote)
    ]
    assert seen[0] == seen[1]


def test_speech_gets_the_same_sound(prefix, large):
    heard = [np.concatenate([p for _, p in Sound(at).pieces()]) for at in (large, file_at(prefix.put("a.mp4", large)))]
    assert np.array_equal(*heard)


def test_listings_of_several_pages_and_lists_of_addresses(prefix, network, tmp_path):
    names = [f"{number:04}.mp4" for number in range(1100)]
    for name in [*names, "0999.srt", "1099.en.srt", "frames/1.jpg", "frames/2.jpg"]:
        prefix.put(name, b"x")
    scan = survey([prefix])
    assert [found.name for found in scan] == names
    assert [(each.path, each.files) for each in scan.passed_over] == [(f"{prefix}/frames", 2)]
    (tmp_path / "list.csv").write_text("\n".join(["path,label", *(f"{prefix}/{name},x" for name in names)]))
    network.requests = 0
    assert list(survey([tmp_path / "list.csv"])) == list(scan)
    assert network.requests <= 4
    assert [len(list(scan)[number].subtitle_files) for number in (998, 999, 1099)] == [0, 1, 1]
    (tmp_path / "list.txt").write_text(f"{prefix}/0001.mp4\n{prefix}/none.mp4")
    with pytest.raises(ReelseekError, match=r"do not exist: .*/none\.mp4"):
        survey([tmp_path / "list.txt"])
    # The first page comes, and then nothing.
    network.bytes_answered = 0
    s3.page_after(prefix, "")
    network.bytes_left = 2.05 * network.bytes_answered
    with pytest.raises(ReelseekError, match="Cannot reach s3://videos"):
        survey([prefix], lenient=True)


def test_a_bucket_out_of_reach_is_not_a_bucket_emptied(fetched, network, monkeypatch):
    before = contents(fetched)
    network.bytes_left = 0
    for ask in (fetched.extract, lambda: fetched.remove(missing=True)):
        with pytest.raises(ReelseekError, match="Cannot reach s3://videos"):
            ask()
    network.bytes_left = float("inf")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another-dummy")
    with pytest.raises(ReelseekError, match=r"denied access \(SignatureDoesNotMatch\)"):
        fetched.extract()
    with pytest.raises(PermissionError):
        fetched.remove(missing=True)
    assert contents(fetched) == before
    assert not any(hit.missing for hit in fetched.search("red"))


def test_a_video_cut_off_midway_is_neither_kept_in_part_nor_given_up(videos, prefix, large, network):
    prefix.put("large.mp4", large)
    network.bytes_left = 0.8 * large.stat().st_size
    outcome = videos.extract(prefix, features=COLOURS_FEATURE, exact=True, fps=5)
    assert (outcome.done, outcome.partial, outcome.failed, outcome.frames) == (0, 0, 1, 0)
    assert "Cannot reach" in outcome.problems[0].cause
    network.bytes_left = float("inf")
    assert (videos.extract().frames, videos.info().problems) == (125, [])


def test_a_cut_is_not_finished_with_a_frozen_picture(videos, prefix, large, network, tmp_path):
    videos.extract(prefix.put("large.mp4", large), features=COLOURS_FEATURE, frames=2)
    from reelseek.server.export_routes import Span

    network.bytes_left = 0.4 * large.stat().st_size
    with pytest.raises(ReelseekError, match="Cannot reach"):
        videos.cut([Span("large.mp4", 0, 24)], tmp_path / "cuts")
    assert not list((tmp_path / "cuts").iterdir())


def test_an_object_replaced_while_it_is_read_is_not_mixed_with_the_new_one(prefix, large):
    with file_at(prefix.put("a.mp4", large)).open("rb") as file:
        file.read(10)
        prefix.put("a.mp4", large.read_bytes()[::-1])
        file.seek(1 << 23)
        with pytest.raises(OSError, match="changed while"):
            file.read(10)


@pytest.fixture
def many(prefix, tmp_path):
    for number in range(24):
        colour_video(tmp_path / "many" / f"{number}.mp4", *(list(COLOURS)[number % step] for step in (2, 3, 5)))
    local = Collection(tmp_path / "local", device="cpu")
    local.extract(tmp_path / "many", features=COLOURS_FEATURE)
    prefix.upload(tmp_path / "many")
    return local


def started_slowly(videos, prefix, network):
    """A run that has committed some videos, and has most still to fetch."""
    network.delay_seconds = 0.2
    command = [sys.executable, "-c", QUICK_COMMITS, "extract", prefix, "--features", COLOURS_FEATURE]
    process = subprocess.Popen([*command, "--store", videos.path], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    while process.poll() is None and not stored_count(videos.path):
        time.sleep(0.02)
    return process


def test_a_run_outlasts_a_restart_of_the_server(videos, prefix, many, server, network, monkeypatch):
    monkeypatch.delenv("REELSEEK_S3_RETRY_SECONDS")
    process = started_slowly(videos, prefix, network)
    server.kill()
    assert 0 < stored_count(videos.path) < 20
    server.start()
    network.delay_seconds = 0
    assert process.wait() == 0, process.communicate()
    assert contents(videos) == contents(many)


def test_a_run_stops_when_the_server_stays_away(videos, prefix, many, network):
    process = started_slowly(videos, prefix, network)
    network.bytes_left, network.delay_seconds = 0, 0
    assert b"run again to go on" in process.communicate()[1]
    assert process.returncode == 1
    network.bytes_left = float("inf")
    assert videos.extract().done
    assert contents(videos) == contents(many)


def test_shares_and_ray(videos, prefix, many, cli):
    first = videos.extract(prefix, features=COLOURS_FEATURE, shard=(0, 2))
    with tempfile.TemporaryDirectory() as logs:
        [rest] = cli("extract", "--ray", "local", "--json", RAY_TMPDIR=logs).rows
        written = [file for root in (Path(logs), videos.path) for file in root.rglob("*") if file.is_file()]
        assert any(file.suffix == ".log" for file in written)
        assert not [file for file in written if any(key.encode() in file.read_bytes() for key in (KEY_ID, SECRET))]
    assert 0 < first.done == 24 - rest["done"] < 24
    assert contents(videos) == contents(many)


def test_watching_goes_on_through_an_outage(videos, folder, prefix, network, monkeypatch, caplog):
    monkeypatch.setattr(watching, "BUCKET_SECONDS", 0.1)
    stop = threading.Event()
    outcomes = videos.watch(prefix.upload(folder), features=COLOURS_FEATURE, stop=stop)
    assert counts(next(outcomes)) == (3, 0, 0, 0, 0)
    network.bytes_left = 0
    prefix.put("new.mp4", colour_video(folder / "new.mp4", "blue", "blue", "red"))

    def mend():
        while "tries again" not in caplog.text and not stop.wait(0.05):
            pass
        network.bytes_left = float("inf")

    threading.Thread(target=mend, daemon=True).start()
    assert counts(next(outcomes)) == (1, 0, 3, 0, 0)
    stop.set()


def test_hits_are_shown_played_and_cut(fetched, prefix, large, tmp_path):
    fetched.extract(prefix.put("a #1?.mp4", large))
    content, video = large.read_bytes(), {"id": "a #1?.mp4"}
    with TestClient(create_app(fetched), "http://127.0.0.1:8000") as client:
        assert client.get("/api/video", params=video).json()["has_sound"]
        assert (
            number_of(Image.open(io.BytesIO(client.get("/api/thumbnail", params=video | {"t": 13.75}).content))) == 137
        )
        assert client.get("/api/stream", params=video).content == content
        for wanted, part in (("70000-900000", slice(70000, 900001)), ("-5", slice(-5, None)), ("9-", slice(9, None))):
            answer = client.get("/api/stream", params=video, headers={"Range": f"bytes={wanted}"})
            assert (answer.status_code, answer.content == content[part]) == (206, True)
        assert answer.headers["Content-Range"] == f"bytes 9-{len(content) - 1}/{len(content)}"
        assert client.get("/api/stream", params=video, headers={"Range": f"bytes={len(content)}-"}).status_code == 416
        assert numbers_in(io.BytesIO(client.get("/api/preview", params=video | {"t": 24.5}).content))[0] == 245
        cut = client.get("/api/cut", params=video | {"start": 20, "end": 21}).content
        assert (numbers_in(io.BytesIO(cut)), seconds_heard(io.BytesIO(cut), 0.5)) == (list(range(200, 210)), [20])
        prefix.put("b.mp4", colour_video(tmp_path / "b.mp4", "red"))
        assert "has changed" in client.get("/api/stream", params={"id": "b.mp4"}).json()["detail"]
    hits = [hit for hit in fetched.search("red") if hit.video_id == video["id"]]
    assert f"{prefix}/a%20%231%3F.mp4" in fetched.timeline(hits, tmp_path / "hits.otio").read_text()


def test_search_by_an_object(fetched, prefix, tmp_path):
    example = prefix.put("elsewhere/new.mp4", colour_video(tmp_path / "new.mp4", "green", "blue"))
    assert fetched.search_like(example)[0].video_id == "b.mp4"
    Image.fromarray(flat("red")).save(tmp_path / "red.png")
    assert fetched.search_like(prefix.put("red.png", tmp_path / "red.png"))[0].video_id == "a.mp4"
    assert {hit.video_id for hit in fetched.search_like(f"{prefix}/b.mp4")} == {"a.mp4", "trips/c.mp4"}
    assert fetched.verify(f"{prefix}/b.mp4", example).distance < 1e-3


def test_someone_elses_store_asks_no_bucket(fetched, prefix, network, tmp_path, monkeypatch, cli):
    monkeypatch.setenv("REELSEEK_CONFIG", str(tmp_path / "someone else"))
    fetched.trust(COLOURS_FEATURE)
    network.requests = 0
    with pytest.raises(ReelseekError, match="have not named"):
        fetched.extract()
    assert fetched.remove(missing=True) == 0
    assert "<img" not in fetched.search_like("b.mp4")._repr_html_()
    fetched.duplicates()
    fetched.verify("b.mp4", "trips/c.mp4")
    with TestClient(create_app(fetched), "http://127.0.0.1:8000") as client:
        client.get("/api/search", params={"like": f"{prefix}/other.mp4"})
        for route in ("thumbnail", "stream", "preview"):
            assert "reelseek trust s3://videos" in client.get(f"/api/{route}", params={"id": "a.mp4"}).json()["detail"]
        assert network.requests == 0
        cli("trust", "s3://videos")
        assert client.get("/api/thumbnail", params={"id": "a.mp4"}).status_code == 200


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (f"s3://{KEY_ID}:{SECRET}@videos/a", "Credentials go in"),
        (f"s3://videos?secret={SECRET}", "Credentials go in"),
        (f"s3://videos/a.mp4?X-Amz-Signature={SECRET}", "No such object or prefix"),
        (f"https://127.0.0.1/a.mp4?X-Amz-Credential={KEY_ID}", "Cannot read https://"),
        ("s3://absent/a", "There is no bucket s3://absent"),
        ("s3://videos/a//b", "a key with `//`"),
    ],
)
def test_bad_addresses_are_refused_without_repeating_secrets(source, cause, videos):
    with pytest.raises(ReelseekError, match=cause) as refusal:
        videos.extract(source, features=COLOURS_FEATURE)
    assert "dummy" not in str(refusal.value)
    assert not videos.path.exists()


def test_an_endpoint_with_a_password_is_refused(prefix, network, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://me:{SECRET}@127.0.0.1:{network.port}")
    with pytest.raises(ReelseekError, match="without a password") as refusal:
        survey([prefix])
    assert "dummy" not in str(refusal.value)


def test_keys_come_from_a_profile(prefix, tmp_path, monkeypatch):
    prefix.put("a.mp4", b"x")
    profile = f"aws_access_key_id = {KEY_ID}\naws_secret_access_key = "
    (tmp_path / "credentials").write_text(f"[default]\n{profile}another-dummy\n[work]\n{profile}{SECRET}\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(ReelseekError, match="denied"):
        survey([prefix])
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert [found.name for found in survey([prefix])] == ["a.mp4"]


def test_without_credentials_or_the_extra_the_error_says_so(prefix, monkeypatch):
    """botocore's search is replaced, since the real one would ask an instance's metadata service."""
    monkeypatch.setattr("botocore.session.Session.get_credentials", lambda self: None)
    with pytest.raises(ReelseekError, match="No AWS credentials"):
        survey([prefix])
    monkeypatch.setitem(sys.modules, "obstore", None)
    with pytest.raises(ReelseekError, match=r"\[s3\] extra"):
        survey([prefix])


def test_credentials_that_cannot_be_renewed_are_not_shown(prefix, monkeypatch):
    from botocore.credentials import Credentials

    class Expiring(Credentials):
        def get_frozen_credentials(self):
            if hasattr(self, "used"):
                raise RuntimeError(f"cannot renew {KEY_ID}")
            self.used = True
            return super().get_frozen_credentials()

    monkeypatch.setattr("botocore.session.Session.get_credentials", lambda self: Expiring(KEY_ID, SECRET))
    with pytest.raises(ReelseekError, match="could not be renewed") as refusal:
        survey([prefix])
    assert "dummy" not in "".join(traceback.format_exception(refusal.value))
