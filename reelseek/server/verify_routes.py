"""Routes that verify. Nothing is kept: a procedure made from a request's references lasts for that request."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, File, Form, Query, Response, UploadFile
from fastapi.responses import JSONResponse
from pydantic import BeforeValidator, TypeAdapter, ValidationError

from reelseek.api.collection import Collection
from reelseek.core.errors import ReelseekError
from reelseek.core.files import PathLike
from reelseek.core.names import StoredId
from reelseek.server.uploads import named_as_sent, saved
from reelseek.store.models import read_record
from reelseek.store.shard import Entry
from reelseek.verify.doubts import require_frames
from reelseek.verify.learned import kept
from reelseek.verify.learned.learning import check_count, check_reference, learn
from reelseek.verify.learned.marks import Mark, check_mark
from reelseek.verify.report import Case, report_page
from reelseek.verify.verdict import Verdict
from reelseek.verify.verifier import open_verifier

Box = Literal["a", "b", "steps", "procedure", "model"]


def _without_empty(values: list[Any]) -> list[Any]:
    """A form sends its empty fields too."""
    return [value for value in values if value != "" and getattr(value, "filename", None) != ""]


Name = Annotated[str, Query(max_length=4096, pattern=r"^[^\x00]*$")]
Names = Annotated[list[str], Query(default_factory=list, description="Stored videos, named as on the command line.")]
Uploads = Annotated[
    list[UploadFile], BeforeValidator(_without_empty), File(default_factory=list, json_schema_extra={"default": []})
]
Pictures = Annotated[bool, Query(description="Add `a_picture` and `b_picture` to each step and difference.")]
Report = Annotated[bool, Query(description="Answer with the HTML report.")]
Steps = Annotated[str, Form(description="A JSON list of `reference` (from 0), `step`, `start_seconds`, `end_seconds`.")]


@dataclass(frozen=True)
class Learnt:
    name: str
    feature: str
    references: list[str]
    steps: list[str]


@dataclass(frozen=True)
class Choices:
    procedures: list[Learnt]
    models: list[str]


@dataclass(frozen=True)
class _Asked:
    references: Sequence[str | UploadFile]
    attempts: Sequence[str | UploadFile]
    procedure: str
    model: str
    steps: str = ""


@dataclass
class _RefusalError(Exception):
    """An error, with the part of the request that caused it."""

    detail: str
    box: Box | None = None
    index: int | None = None
    status: int = 400


@contextmanager
def _blaming(box: Box | None, index: int | None = None, status: int = 400) -> Iterator[None]:
    try:
        yield
    except ReelseekError as error:
        raise _RefusalError(str(error), box, index, status) from error


class _Judge:
    """Answers one request. ``files`` holds its uploads on disk until the pictures have been taken."""

    def __init__(self, videos: Collection, asked: _Asked, files: ExitStack) -> None:
        self._videos, self._asked = videos, asked
        uploads = [each for each in (*asked.references, *asked.attempts) if not isinstance(each, str)]
        self._paths = dict(zip(uploads, files.enter_context(saved(uploads)), strict=True)) if uploads else {}

    def _entry(
        self, video: str | UploadFile, read: Callable[[list[PathLike]], list[Entry]], box: Box, index: int | None = None
    ) -> Entry:
        """An upload goes by the name that its sender gave it."""
        if isinstance(video, str):
            with _blaming(box, index, 404):
                [entry] = read([StoredId(video)])
        else:
            path, name = self._paths[video], video.filename or "upload"
            with _blaming(box, index), named_as_sent({path: name}):
                [entry] = read([path])
            entry = replace(entry, video=replace(entry.video, id=name))
        with _blaming(box, index):
            require_frames(entry)
        return entry

    def case(self) -> tuple[Case, int | None]:
        """With the number of the reference that its times refer to."""
        asked, store, hardware = self._asked, self._videos.store, self._videos.hardware
        if asked.procedure:
            with _blaming("procedure"):
                procedure, feature = kept.open_procedure(store, asked.procedure)
            attempt = self._entry(asked.attempts[0], lambda one: kept.attempts_for(store, feature, one, hardware), "b")
            return kept.case_of(procedure, attempt, feature), None
        with _blaming("model" if asked.model else None):
            verifier = open_verifier(store, hardware, model=asked.model or None)
        references = [self._entry(each, verifier.entries, "a", n) for n, each in enumerate(asked.references)]
        marks = _marks_of(asked.steps, references)
        attempt = self._entry(asked.attempts[0], verifier.entries, "b")
        if len(references) == 1 and not marks:
            with _blaming("model" if asked.model else None):
                return verifier.cases([references[0], attempt], [(0, 1)])[0], 0
        if asked.model:
            raise _RefusalError("A trained model compares with one reference, and takes no marked steps.", "model")
        for number, entry in enumerate(references):
            with _blaming("a", number):
                check_reference(entry)
        with _blaming("steps" if marks else "a"):
            procedure = learn("from these references", references, marks, verifier.feature)
        typical = [entry.video for entry in references].index(procedure.typical.video)
        return kept.case_of(procedure, attempt, verifier.feature), typical


def _check(asked: _Asked) -> None:
    if len(asked.attempts) != 1:
        raise _RefusalError("Give one attempt: an upload or a stored video.", "b")
    if asked.procedure and (asked.references or asked.model or asked.steps):
        raise _RefusalError("A saved procedure takes no references, steps or model.", "procedure")
    if not asked.procedure:
        if not asked.references:
            raise _RefusalError("Give a reference, as an upload or a stored video, or a procedure.", "a")
        with _blaming("a"):
            check_count(len(asked.references))


def _marks_of(text: str, references: Sequence[Entry]) -> list[Mark]:
    try:
        marks = TypeAdapter(list[Mark]).validate_json(text or "[]")
    except ValidationError as error:
        first = error.errors()[0]
        raise _RefusalError(f"{' '.join(map(str, ('steps', *first['loc'])))}: {first['msg']}.", "steps") from error
    for number, mark in enumerate(marks, 1):
        with _blaming("steps", mark.reference):
            check_mark(mark, references, f"Step {number}")
    return marks


def _described(case: Case, *, pictures: bool) -> dict[str, Any]:
    verdict = case.verdict
    body: dict[str, Any] = asdict(verdict) | {"summary": verdict.summary}
    for fields, difference in zip(body["differences"], verdict.differences, strict=True):
        fields["step"] = verdict.step_of(difference)
    for prefix, lines in (("", body["steps"]), ("b_", body["differences"])) if pictures else ():
        for line in lines:
            line["a_picture"] = case.reference.inline_picture(line["a_start_seconds"], line["a_end_seconds"])
            line["b_picture"] = case.attempt.inline_picture(
                line[f"{prefix}start_seconds"], line[f"{prefix}end_seconds"]
            )
    return body


def verify_routes(videos: Collection) -> APIRouter:
    router = APIRouter(tags=["Verification"])

    def answer(asked: _Asked, *, pictures: bool, report: bool) -> Response:
        try:
            _check(asked)
            with ExitStack() as files:
                case, typical = _Judge(videos, asked, files).case()
                if report:
                    download = {"Content-Disposition": 'attachment; filename="report.html"'}
                    return Response(report_page([case]), media_type="text/html", headers=download)
                return JSONResponse(_described(case, pictures=pictures) | {"a_index": typical})
        except _RefusalError as refusal:
            detail = refusal.detail.encode(errors="replace").decode()
            return JSONResponse({"detail": detail, "field": refusal.box, "index": refusal.index}, refusal.status)

    @router.get("/procedures")
    def procedures() -> Choices:
        """The store's procedures, and its models for verification."""
        store = videos.store
        return Choices(
            [
                Learnt(each.name, each.feature, each.references, [step.step for step in each.steps])
                for each in videos.procedures()
            ],
            [name for name in store.model_names() if read_record(store, name)["kind"] == "verification"],
        )

    @router.get("/verify", response_model=Verdict)
    def verify(
        a: Names, b: Name, procedure: Name = "", model: Name = "", pictures: Pictures = False, report: Report = False
    ) -> Response:
        """Check the stored video `b` against one stored reference `a`, several of them, or a saved `procedure`."""
        return answer(
            _Asked(_without_empty(a), _without_empty([b]), procedure, model), pictures=pictures, report=report
        )

    @router.post("/verify", response_model=Verdict)
    def verify_upload(
        a: Uploads,
        b: Uploads,
        reference: Names,
        steps: Steps = "",
        attempt: Name = "",
        procedure: Name = "",
        model: Name = "",
        pictures: Pictures = False,
        report: Report = False,
    ) -> Response:
        """Check the upload `b` or a stored `attempt` against each `reference` and upload `a`, or a `procedure`.

        References are numbered from 0, stored ones first. Several of them, or `steps`, make a procedure.
        """
        asked = _Asked(_without_empty([*reference, *a]), _without_empty([attempt, *b]), procedure, model, steps)
        return answer(asked, pictures=pictures, report=report)

    return router
