"""Extraction from S3 on loopback, beside the same from a disk. SeaweedFS's ``weed`` must be on PATH."""

import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from reelseek.benchmarks.processes import Finished, reelseek, run, scratch_folder
from reelseek.benchmarks.robustness import QUICK_COMMITS, largest_difference, stored_count
from reelseek.benchmarks.s3_server import Relay, running_server
from reelseek.benchmarks.speed.footage import loop_video
from reelseek.extract.sources import find_videos
from reelseek.store.store import Store


def _extracted(source: object, store: Path, environment: dict[str, str], *options: object) -> Finished:
    return reelseek("extract", source, "--features", "clip", "--store", store, *options, environment=environment)


def bucket(videos: Path, count: int = 100, rounds: int = 2, delay_ms: int = 30) -> dict[str, Any]:
    """Whole commands on COUNT of VIDEOS, in turn from a disk and a bucket; then with a delay; then with a restart."""
    with scratch_folder() as scratch, running_server() as server, closing(Relay(server.port)) as relay:
        (folder := scratch / "videos").mkdir()
        for found in find_videos([videos])[:count]:
            shutil.copy(found.path, folder)
        address, own = server.upload(folder, "clips"), {"REELSEEK_CONFIG": str(scratch)}
        direct, seconds = server.environment() | own, np.empty((rounds, 2))
        for number in range(rounds):
            seconds[number, 0] = _extracted(folder, scratch / f"disk{number}", direct).seconds
            seconds[number, 1] = _extracted(address, scratch / f"bucket{number}", direct).seconds
        relay.delay_seconds = delay_ms / 1000
        delayed = _extracted(address, scratch / "delayed", server.environment(relay.port) | own)
        with ThreadPoolExecutor(1) as pool:
            command = [
                sys.executable,
                "-c",
                QUICK_COMMITS,
                "extract",
                address,
                "--features",
                "clip",
                "--store",
                scratch / "restarted",
            ]
            restarted = pool.submit(run, [*command, "--json"], direct)
            while not stored_count(scratch / "restarted") and not restarted.done():
                time.sleep(0.05)
            server.kill()
            killed_at = stored_count(scratch / "restarted")
            server.start()
        disk, (from_disk, from_bucket) = Store(scratch / "disk0"), seconds.mean(0).tolist()
        return {
            "videos": delayed.json["done"],
            "disk_seconds": from_disk,
            "bucket_seconds": from_bucket,
            "share_of_disk_speed": from_disk / from_bucket,
            "share_of_disk_speed_with_delay": from_disk / delayed.seconds,
            "requests_a_video": relay.requests / count,
            "largest_difference": largest_difference(Store(scratch / "bucket0"), disk),
            "largest_difference_between_disk_runs": largest_difference(Store(scratch / f"disk{rounds - 1}"), disk),
            "server_killed_after_videos": killed_at,
            "failed_or_partial_after_restart": len(restarted.result().json["problems"]),
            "largest_difference_after_restart": largest_difference(Store(scratch / "restarted"), disk),
        }


def bucket_bytes(video: Path, minutes: float = 5, frames: int = 16, delay_ms: int = 30) -> list[dict[str, Any]]:
    """How much is fetched of VIDEO, looped to MINUTES, at one row a second and at FRAMES rows."""
    rows = []
    with scratch_folder() as scratch, running_server() as server, closing(Relay(server.port)) as relay:
        (folder := scratch / "videos").mkdir()
        loop_video(video, folder / "long.mp4", 60 * minutes)
        address, size = server.upload(folder, "long"), (folder / "long.mp4").stat().st_size
        own, relay.delay_seconds = {"REELSEEK_CONFIG": str(scratch)}, delay_ms / 1000
        for number, options in enumerate((("--fps", 1), ("--frames", frames))):
            stores = [scratch / f"{place}{number}" for place in ("disk", "bucket", "delayed")]
            relay.requests = relay.bytes_answered = 0
            disk = _extracted(folder, stores[0], own, *options)
            direct = _extracted(address, stores[1], server.environment() | own, *options)
            delayed = _extracted(address, stores[2], server.environment(relay.port) | own, *options)
            rows.append(
                {
                    "sampling": " ".join(map(str, options)),
                    "file_mb": size / 1e6,
                    "fetched_percent": 100 * relay.bytes_answered / size,
                    "requests": relay.requests,
                    "disk_seconds": disk.seconds,
                    "share_of_disk_speed": disk.seconds / direct.seconds,
                    "share_with_delay": disk.seconds / delayed.seconds,
                    "largest_difference": largest_difference(Store(stores[1]), Store(stores[0])),
                }
            )
    return rows


COMMANDS = (bucket, bucket_bytes)
