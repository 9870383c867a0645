"""An object in a bucket, read like a file: in ranges, and only as far as it is needed."""

import contextlib
import io
import threading
from collections import OrderedDict, deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import PurePosixPath
from typing import Any, BinaryIO
from urllib.parse import quote

from reelseek.core import s3

WHOLE_BYTES = 4 << 20
"""An object up to this size is fetched in one request, and no request asks for more."""

_BLOCK_BYTES = 32 << 10
_BLOCKS_KEPT = (96 << 20) // _BLOCK_BYTES
_REQUESTS_AHEAD = 12
_FIRST_BLOCKS = 4

_Block = tuple[str, s3.Stat, int]
_kept: OrderedDict[_Block, bytes] = OrderedDict()
_keeping = threading.Lock()


@cache
def _fetchers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(2 * _REQUESTS_AHEAD)


class S3Object:
    """Has the part of ``Path``'s interface that reading needs. It keeps to the version that it first saw."""

    def __init__(self, address: str, stat: s3.Stat | None = None) -> None:
        self._address, self._stat = address, stat
        self.name = address.rpartition("/")[2]
        self.stem = PurePosixPath(self.name).stem
        self._expected: deque[range] = deque()
        self._under_way: deque[tuple[range, Future[None]]] = deque()
        self._last_fetched = range(0)

    def __str__(self) -> str:
        return self._address

    def __hash__(self) -> int:
        return hash(self._address)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, S3Object) and (self._address, self._stat) == (other._address, other._stat)

    def stat(self) -> s3.Stat:
        if self._stat is None:
            self._stat = s3.stat(self._address)
        return self._stat

    def exists(self) -> bool:
        try:
            self.stat()
        except FileNotFoundError:
            return False
        return True

    def is_file(self) -> bool:
        return self.exists()

    def is_dir(self) -> bool:
        return False

    @property
    def is_large(self) -> bool:
        return self.stat().st_size > WHOLE_BYTES

    def absolute(self) -> "S3Object":
        return self

    def as_uri(self) -> str:
        return s3.SCHEME + quote(self._address.removeprefix(s3.SCHEME))

    def open(self, mode: str = "rb", /) -> BinaryIO:
        return io.BufferedReader(ObjectReader(self))

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read(self.stat().st_size)

    def expect(self, spans: Iterable[tuple[int, int]]) -> None:
        """Say which bytes will be read next, in rising order. Several requests are then kept under way."""
        self._expected.clear()
        if not self.is_large:
            return
        merged: list[range] = []
        for start, end in spans:
            blocks = range(start // _BLOCK_BYTES, -(-min(end, self.stat().st_size) // _BLOCK_BYTES))
            if merged and merged[-1].start <= blocks.start <= merged[-1].stop:
                blocks = range(merged.pop().start, blocks.stop)
            merged.append(blocks)
        most = WHOLE_BYTES // _BLOCK_BYTES
        self._expected.extend(each[at : at + most] for each in merged for at in range(0, len(each), most))

    def bytes_from(self, position: int) -> memoryview:
        """From a position to the end of its block."""
        number, offset = divmod(position, _BLOCK_BYTES)
        self._follow_expected(number)
        block = self._kept(number)
        while block is None:
            self._last_fetched = self._blocks_around(number)
            self._fetch(self._last_fetched, insist=True)
            block = self._kept(number)
        return memoryview(block)[offset:]

    def _follow_expected(self, number: int) -> None:
        while self._under_way and self._under_way[0][0].stop <= number:
            self._under_way.popleft()
        while self._expected and len(self._under_way) < _REQUESTS_AHEAD:
            blocks = self._expected.popleft()
            if not all(map(self._kept, blocks)):
                self._under_way.append((blocks, _fetchers().submit(self._fetch, blocks, insist=False)))
        if self._under_way and number in self._under_way[0][0]:
            s3.waiting.tick()
            # If it failed, the block is asked for again, and that request insists.
            with contextlib.suppress(s3.Unreachable, OSError):
                self._under_way[0][1].result()

    def _blocks_around(self, number: int) -> range:
        """While reading goes straight on, each request is twice as long as the last."""
        blocks = range(-(-self.stat().st_size // _BLOCK_BYTES))
        if not self.is_large:
            return blocks
        count = 2 * len(self._last_fetched) if number == self._last_fetched.stop else 0
        return blocks[number : number + min(max(count, _FIRST_BLOCKS), WHOLE_BYTES // _BLOCK_BYTES)]

    def _kept(self, number: int) -> bytes | None:
        return _kept.get((self._address, self.stat(), number))

    def _fetch(self, blocks: range, *, insist: bool) -> None:
        stat = self.stat()
        start, end = blocks.start * _BLOCK_BYTES, min(blocks.stop * _BLOCK_BYTES, stat.st_size)
        content = s3.fetch(self._address, stat.etag, start, end, insist=insist)
        with _keeping:
            for number, at in zip(blocks, range(0, end - start, _BLOCK_BYTES), strict=True):
                _kept[self._address, stat, number] = bytes(content[at : at + _BLOCK_BYTES])
                _kept.move_to_end((self._address, stat, number))
            while len(_kept) > _BLOCKS_KEPT:
                _kept.popitem(last=False)


class ObjectReader(io.RawIOBase):
    """A read may be short, as from any raw file.

    Attributes:
        gives_zeros: While set, nothing is fetched, and the object seems to hold only zeros.
    """

    def __init__(self, source: S3Object) -> None:
        self._source, self._size, self._position = source, source.stat().st_size, 0
        self.name, self.gives_zeros = source.name, False
        self._failure: Exception | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        self._position = max(origins[whence] + offset, 0)
        return self._position

    def read(self, size: int = -1, /) -> bytes:
        size = self._size - self._position if size < 0 else min(size, self._size - self._position)
        # FFmpeg asks again after a failure, which must neither wait once more nor hide the error that is on its way.
        if size <= 0 or self._failure:
            return b""
        try:
            content = bytes(size) if self.gives_zeros else bytes(self._source.bytes_from(self._position)[:size])
        except Exception as error:
            self._failure = error
            raise
        self._position += len(content)
        return content

    def readinto(self, buffer: Any, /) -> int:
        content = self.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)
