"""The routes that transfer a file. The facade restricts each of them to the person."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Response, UploadFile

from reverie.importers.report import ImportReport
from reverie.interfaces.arguments import resolve_scope_name
from reverie.interfaces.web.api.routes import build_json_response
from reverie.interfaces.web.errors import MAX_UPLOAD_BYTES
from reverie.interfaces.web.file_transfer import build_download_response, make_zip_writer, receive_upload
from reverie.interfaces.web.middleware import RequestVault
from reverie.study.types import Imported

router = APIRouter(tags=["files"], generate_unique_id_function=lambda route: route.name)
FormText = Annotated[str | None, Form()]
FormFlag = Annotated[bool, Form()]
DOWNLOAD_ROUTE_OPTIONS: dict[str, Any] = {
    "response_class": Response,
    "responses": {200: {"content": {"application/octet-stream": {}}}},
}


@router.post("/import", response_model=ImportReport, max_body_size=MAX_UPLOAD_BYTES)
def import_file(vault: RequestVault, file: UploadFile, scope: FormText = None) -> Response:
    """Import a transcript, a chat export, notes, a zip of them, or Reverie's own export."""
    with receive_upload(file) as path:
        return build_json_response(
            vault.import_path(path, scope=scope and resolve_scope_name(vault, scope), uploaded=True)
        )


@router.post("/export", **DOWNLOAD_ROUTE_OPTIONS)
def export(vault: RequestVault, markdown: bool = False) -> Response:
    """Everything, as JSON Lines or as a zip of Markdown."""
    if markdown:
        return build_download_response(
            "export.zip", make_zip_writer("export", lambda directory: vault.export(directory, markdown=True))
        )
    return build_download_response("export.jsonl", vault.export)


@router.post("/backup", **DOWNLOAD_ROUTE_OPTIONS)
def backup(vault: RequestVault) -> Response:
    """A zip of the vault and its study cards. Unpack it for `reverie restore backup.db`."""
    return build_download_response("backup.zip", make_zip_writer("backup.db", vault.backup))


@router.post("/study/import", response_model=Imported, max_body_size=MAX_UPLOAD_BYTES)
def study_import(vault: RequestVault, file: UploadFile, concept: FormText = None, header: FormFlag = False) -> Response:
    """Import cards from Markdown, CSV, TSV or a JSON export."""
    with receive_upload(file) as path:
        return build_json_response(vault.study.import_file(path, concept=concept, header=header))


@router.post("/study/export", **DOWNLOAD_ROUTE_OPTIONS)
def study_export(vault: RequestVault, format: Literal["json", "apkg"] = "json") -> Response:
    """The cards, as JSON or as an Anki package."""
    return build_download_response(f"cards.{format}", vault.study.export)
