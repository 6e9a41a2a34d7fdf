"""Import an uploaded file."""

from fastapi import APIRouter, Response, UploadFile

from reverie import InvalidInput, authorization
from reverie.importers.importer import UNKNOWN_PROJECT_REASON
from reverie.importers.report import ImportReport
from reverie.interfaces.arguments import resolve_scope_name
from reverie.interfaces.web.errors import MAX_UPLOAD_BYTES
from reverie.interfaces.web.file_transfer import receive_upload
from reverie.interfaces.web.pages.base import CurrentPage, FormText, Page

router = APIRouter()


@router.get("/import")
def show_form(page: CurrentPage) -> Response:
    authorization.require_person(page.vault.actor, "import conversations")
    return _render_form(page)


@router.post("/import", max_body_size=MAX_UPLOAD_BYTES)
def import_file(page: CurrentPage, file: UploadFile, scope: FormText = "") -> Response:
    scope_name = resolve_scope_name(page.vault, scope.strip()) if scope.strip() else None
    with receive_upload(file) as path:
        try:
            return _render_form(page, page.vault.import_path(path, scope=scope_name, uploaded=True))
        except InvalidInput as error:
            if UNKNOWN_PROJECT_REASON not in str(error):
                raise
            response = _render_form(page, unscoped_file_name=path.name)
            response.status_code = 422
            return response


def _render_form(page: Page, report: ImportReport | None = None, unscoped_file_name: str = "") -> Response:
    return page.render_template(
        "import",
        report=report,
        unscoped_file_name=unscoped_file_name,
        scopes=page.vault.scopes(),
        limit=MAX_UPLOAD_BYTES >> 20,
    )
