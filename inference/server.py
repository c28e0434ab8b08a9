"""The routes of `cofe serve`. An image must be inside the request: no path or URL that one names is opened."""

import asyncio
import json
from typing import Annotated, Any

from fastapi import Depends, FastAPI, File, Form, Request, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse, RedirectResponse

from cofe import __version__
from cofe.inference.admission import Admission, refusal
from cofe.inference.batching import Batcher, Upload
from cofe.inference.cofe_model import CoFEReportModel
from cofe.inference.handler import MAX_IMAGES, EndpointHandler
from cofe.processing.errors import InputError

_NO_FILES = "send one study's images as uploads in the multipart field `files`; URLs and paths are not opened"
_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"description": cause, "content": {"application/json": {"example": {"error": "the cause; the cure"}}}}
    for status, cause in {
        401: "The server has a token, and it was not given",
        413: "The request is too large",
        422: "The request holds no image, or one that cannot be read",
        503: "The queue is full",
    }.items()
}
# Without the format, the page at /docs offers a box for text in place of a file chooser.
_FILES = File(
    description="DICOM, PNG, JPEG or TIFF", json_schema_extra={"items": {"type": "string", "format": "binary"}}
)


def build_app(batcher: Batcher, token: str | None, max_megabytes: int, max_queue: int) -> FastAPI:
    app: FastAPI = FastAPIOffline(
        title="cofe",
        version=__version__,
        description="Reports for chest X-rays. **For research only: this is not a medical device.**",
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None, "defaultModelsExpandDepth": -1},
        # An environment variable could otherwise have requests' details exported.
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    app.add_middleware(Admission, token=token, max_megabytes=max_megabytes, max_queue=max_queue)
    for kind in (HTTPException, RequestValidationError, InputError, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _as_refusal)
    # Admission checks the token. This only gives the page its Authorize button.
    dependencies = [Depends(HTTPBearer(auto_error=False))] if token else []

    @app.get("/", include_in_schema=False)
    async def start() -> RedirectResponse:
        return RedirectResponse("docs")

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers once the model is loaded. It needs no token."""
        return {"status": "ok"}

    @app.post("/v1/reports", responses=_REFUSALS, dependencies=dependencies)
    async def reports(
        files: Annotated[list[UploadFile], _FILES], indication: Annotated[str, Form()] = ""
    ) -> dict[str, Any]:
        """What `cofe generate --json` prints, for one study: its `report`, `observations`, `findings` and `warnings`.

        `paths` are the files' names, and `path` is the one that was taken as the frontal view. `indication` says why
        the study was asked for.
        """
        if len(files) > MAX_IMAGES:
            raise InputError(f"the request has {len(files)} files; send one study, of at most {MAX_IMAGES}")
        uploads = [Upload(file.filename or "the upload", file.file) for file in files]
        result = await asyncio.wrap_future(batcher.submit(uploads, indication))
        return {**result, "paths": [upload.name for upload in uploads]}

    if isinstance(batcher.model, CoFEReportModel):
        handler = EndpointHandler(loaded=(batcher.model.model.eval(), batcher.model.processor))
        body = {"content": {"application/json": {"example": {"inputs": "an image file in base64"}}}, "required": True}

        @app.post("/", responses=_REFUSALS, dependencies=dependencies, openapi_extra={"requestBody": body})
        async def inference_endpoint(request: Request) -> list[dict[str, Any]]:
            """What the model's `handler.py` answers, for clients of Hugging Face's Inference Endpoints."""
            work = batcher.thread.submit(_handle, handler, await request.body())
            return await asyncio.wrap_future(work)

    return app


def _handle(handler: EndpointHandler, body: bytes) -> list[dict[str, Any]]:
    """A body that is not a JSON object is an image file."""
    try:
        return handler(json.loads(body) if body.lstrip().startswith(b"{") else {"inputs": body})
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError):
        raise InputError('the JSON is damaged; send {"inputs": "<an image file in base64>"}') from None
    except ValueError as error:
        raise InputError(str(error)) from None


async def _as_refusal(request: Request, error: Exception) -> JSONResponse:
    """Every failure has the same form, and none repeats what the request held."""
    if isinstance(error, HTTPException):
        return refusal(error)
    if isinstance(error, InputError | RequestValidationError):
        return refusal(HTTPException(422, str(error) if isinstance(error, InputError) else _NO_FILES))
    return refusal(HTTPException(500, "the server failed on this request; its log says why"))
