"""The ffmpeg program, which must be on PATH."""

import subprocess


def ffmpeg(*arguments: object) -> bytes:
    """What it writes to standard output."""
    command = ["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
