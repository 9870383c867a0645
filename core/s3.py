"""Requests to S3, through obstore. botocore finds the credentials, as the AWS command line does.

No text from either library is passed on, since it may hold an endpoint's password, a key's id or a signature.
"""

import errno
import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar

from reelseek.core.consent import give_consent, lacking_consent
from reelseek.core.errors import ReelseekError
from reelseek.core.files import hash64

SCHEME = "s3://"
PAGE_KEYS = 1000
_BUCKET = re.compile(r"s3://[\w.-]{1,255}(/|\Z)", re.ASCII)
_SECOND_NS = 10**9
_BRIEF_SECONDS = 5.0
_OUTAGE_SECONDS = 120.0
_TIMEOUT = timedelta(seconds=25)
# botocore renews credentials a quarter of an hour before they end, and obstore asks five minutes before this.
_KEYS_LAST = timedelta(minutes=10)
_NO_KEYS = "the AWS credentials could not be renewed"

Answer = TypeVar("Answer")


class Unreachable(ReelseekError):
    """S3 gave no answer about an object. It is no ``OSError``, so that nothing takes it for a missing or bad file."""


class Stat(NamedTuple):
    """``st_mtime_ns`` is the second of the upload, with a hash of the ETag for its fraction."""

    st_size: int
    st_mtime_ns: int
    etag: str


def same_etag(mtime_ns: int, other_mtime_ns: int) -> bool:
    return mtime_ns % _SECOND_NS == other_mtime_ns % _SECOND_NS


@dataclass
class _Waiting:
    seconds: float = _BRIEF_SECONDS
    tick: Callable[[], None] = lambda: None


waiting = _Waiting()


def wait_out_outages(tick: Callable[[], None]) -> None:
    """From now on this process tries for minutes, not seconds, and calls ``tick`` as a sign of life."""
    waiting.seconds, waiting.tick = float("inf"), tick


def split(address: str) -> tuple[str, str]:
    """The bucket and the key. A key is taken letter for letter: ``%``, ``?`` and ``#`` mean themselves."""
    bucket, _, key = address.removeprefix(SCHEME).partition("/")
    if not _BUCKET.match(address):
        raise ReelseekError("An S3 address is s3://BUCKET/PREFIX. Credentials go in the environment or ~/.aws instead.")
    return bucket, key


def _consent(address: str) -> str:
    return f"bucket {SCHEME}{split(address)[0]}"


def trust_bucket(address: str) -> None:
    """The user has named this address. A request shows their identity to a bucket's owner, so no other gets one."""
    give_consent([_consent(address)])


def is_trusted(address: str) -> bool:
    """A store may hold any text as a path."""
    return bool(_BUCKET.match(address)) and not lacking_consent([_consent(address)])


def stat(address: str) -> Stat:
    return _stat_of(_ask(address, lambda client, key: client.head(key), waiting.seconds))


def fetch(address: str, etag: str, start: int, end: int, *, insist: bool = True) -> memoryview:
    """Some bytes of the version of an object that ``stat`` gave. Without ``insist``, no outage is waited out."""

    def get(client: Any, key: str) -> memoryview:
        options = {"range": (start, end), **({"if_match": etag} if etag else {})}
        return memoryview(client.get(key, options=options).bytes())

    return _ask(address, get, waiting.seconds if insist else 0)


def page_after(folder: str, after: str) -> dict[str, Stat]:
    """One request's worth of the objects below a folder, by address, from just after some address."""
    return _ask(folder, lambda client, _: next(_pages(client, folder, after), {}), _BRIEF_SECONDS)


def read_listing(folder: str, reader: Callable[[Iterator[dict[str, Stat]]], Answer]) -> Answer:
    """What ``reader`` makes of all the pages of objects below a folder. If they break off, it starts again."""
    page_after(folder, "")  # A wrong endpoint should not take minutes to show.
    return _ask(folder, lambda client, _: reader(_pages(client, folder, "")), float("inf"))


def _pages(client: Any, folder: str, after: str) -> Iterator[dict[str, Stat]]:
    bucket, prefix = split(folder)
    for page in client.list(prefix or None, offset=split(after)[1] if after else None, chunk_size=PAGE_KEYS):
        yield {f"{SCHEME}{bucket}/{each['path']}": _stat_of(each) for each in page}


def _stat_of(found: dict[str, Any]) -> Stat:
    # A listing gives milliseconds and quotes, which an object's own headers may lack.
    etag = found["e_tag"] or ""
    fraction = hash64(etag.strip('"').encode()) % _SECOND_NS
    return Stat(found["size"], int(found["last_modified"].timestamp()) * _SECOND_NS + fraction, etag)


def _ask(address: str, request: Callable[[Any, str], Answer], patience_seconds: float) -> Answer:
    """obstore itself retries for a moment. This waits out what lasts longer, such as a server's restart."""
    bucket, key = split(address)
    if not is_trusted(address):
        remedy = f"To have it read, run `reelseek trust {SCHEME}{bucket}`."
        raise Unreachable(f"You have not named {SCHEME}{bucket} on this machine. {remedy}")
    client = _client(bucket, tuple(item for item in os.environ.items() if item[0].startswith("AWS_")))
    from obstore.exceptions import BaseError

    give_up_at, pause = None, 0.25
    while True:
        if patience_seconds:
            waiting.tick()
        try:
            return request(client, key)
        except (BaseError, FileNotFoundError, ValueError) as error:
            failure, may_pass = _explained(error, address)
        give_up_at = give_up_at or time.monotonic() + min(patience_seconds, _outage_seconds())
        if not may_pass or time.monotonic() + pause > give_up_at:
            raise failure
        time.sleep(pause)
        pause = min(2 * pause, 2)


def _outage_seconds() -> float:
    try:
        return float(os.environ.get("REELSEEK_S3_RETRY_SECONDS") or _OUTAGE_SECONDS)
    except ValueError:
        raise ReelseekError("$REELSEEK_S3_RETRY_SECONDS must be a number.") from None


def _explained(error: Exception, address: str) -> tuple[Exception, bool]:
    """Our own error, and whether asking again may help."""
    text, kind, bucket = str(error), type(error).__name__, SCHEME + split(address)[0]
    status = int(found[1]) if (found := re.search(r"status code: (\d{3})", text)) else 0
    code = found[1] if (found := re.search(r"<Code>(\w{1,60})</Code>", text)) else ""
    if _NO_KEYS in text:
        return Unreachable(f"Cannot reach {bucket}: {_NO_KEYS}."), True
    if code == "NoSuchBucket":
        return Unreachable(f"There is no bucket {bucket}."), False
    if isinstance(error, FileNotFoundError):
        return FileNotFoundError(errno.ENOENT, "no such object", address), False
    if kind in ("PermissionDeniedError", "UnauthenticatedError") or status in (401, 403):
        return PermissionError(errno.EACCES, f"S3 denied access{f' ({code})' if code else ''}", address), False
    if kind == "PreconditionError":
        return OSError(errno.ESTALE, "the object changed while it was being read", address), False
    if "Received redirect" in text or code == "AuthorizationHeaderMalformed":
        return Unreachable(f"{bucket} is in another region. Set $AWS_REGION to it."), False
    if re.search("empty path segment|illegal character sequence", text, re.I):
        odd = "a key with `//`, a part that is `.` or `..`, or a control character"
        return Unreachable(f"Cannot read {odd} in {bucket}. Rename it, or name a prefix without it."), False
    if status:
        return Unreachable(f"{bucket} answered {status} {code}".rstrip() + "."), status >= 500 or status in (408, 429)
    cause = "its certificate is not trusted" if "invalid peer certificate" in text else "no answer, or a broken one"
    return Unreachable(f"Cannot reach {bucket}: {cause}. Check the network and $AWS_ENDPOINT_URL."), True


@lru_cache(64)
def _client(bucket: str, _environment: object) -> Any:
    try:
        import obstore  # noqa: F401
        from botocore.configprovider import ConfiguredEndpointProvider
        from botocore.session import Session
    except ImportError as error:
        raise Unreachable("s3:// needs obstore and botocore. Install reelseek with its [s3] extra.") from error
    is_public = os.environ.get("AWS_SKIP_SIGNATURE", "").lower() in ("1", "true")
    try:
        session = Session()
        endpoint = ConfiguredEndpointProvider(session.full_config, session.get_scoped_config(), "s3").provide()
        region = os.environ.get("AWS_REGION") or session.get_config_variable("region") or "us-east-1"
        credentials = None if is_public else session.get_credentials()
        if credentials:
            credentials.get_frozen_credentials()
    except Exception as error:
        raise Unreachable(f"Cannot load the AWS settings or credentials ({type(error).__name__}).") from None
    if not (credentials or is_public):
        raise Unreachable(
            "No AWS credentials in the environment, ~/.aws or a role. For a public bucket, set AWS_SKIP_SIGNATURE=true."
        )
    if endpoint and not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", endpoint, re.ASCII):
        raise Unreachable("The S3 endpoint must be like https://HOST:PORT, without a password or a query.")
    return client_for(bucket, endpoint, region, None if is_public else partial(_current_keys, credentials))


def _current_keys(credentials: Any) -> dict[str, Any]:
    try:
        keys = credentials.get_frozen_credentials()
    except Exception:
        raise RuntimeError(_NO_KEYS) from None
    return {
        "access_key_id": keys.access_key,
        "secret_access_key": keys.secret_key,
        "token": keys.token or None,
        "expires_at": datetime.now(UTC) + _KEYS_LAST,
    }


def client_for(bucket: str, endpoint: str | None, region: str, keys: Callable[[], Any] | None) -> Any:
    """obstore's client. Without ``keys``, requests are not signed."""
    from obstore.store import S3Store

    config: Any = {"region": region, "skip_signature": keys is None, **({"endpoint": endpoint} if endpoint else {})}
    return S3Store(
        bucket,
        config=config,
        client_options={"allow_http": bool(endpoint and endpoint.startswith("http:")), "timeout": _TIMEOUT},
        retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=2)},
        credential_provider=keys,
    )
