"""Pages. Templates escape every value, and the browser may load or run nothing but this app's own files."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.templating import Jinja2Templates

HERE = Path(__file__).parent
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; form-action 'self';"
        " base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

templates = Jinja2Templates(HERE / "templates")


def page(request: Request, name: str, status: int = 200, **values: object) -> Response:
    return templates.TemplateResponse(request, f"{name}.html", values, status, HEADERS)
