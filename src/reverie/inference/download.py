"""Download a model's files from the Hugging Face hub, or from the mirror that `HF_ENDPOINT` names."""

import shutil
from http import HTTPStatus
from pathlib import Path
from urllib.request import getproxies, proxy_bypass

import httpx2
import huggingface_hub
from huggingface_hub import constants
from tqdm import tqdm

from reverie.errors import ModelUnavailable
from reverie.filesystem import replace_file

PINNED_REVISIONS = {
    "ibm-granite/granite-embedding-107m-multilingual": "d6cffd338414d6a1c1f5decfad5fec62eebc90d5",
    "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1": "1427fd652930e4ba29e8149678df786c240d8825",
}
OFFICIAL_ENDPOINT = "https://huggingface.co"
CONNECT_TIMEOUT_SECONDS = 15
# Bounds on HF_HUB_DOWNLOAD_TIMEOUT: its default is too short for a mirror that fetches on demand.
MIN_READ_TIMEOUT_SECONDS = 60
MAX_READ_TIMEOUT_SECONDS = 3600


def fetch_model_files(name: str, required: tuple[str, ...], optional: tuple[str, ...], directory: Path) -> Path:
    """Return a directory with the model's files: the hub's own cache if it has them, else `directory`.

    Raises:
        ModelUnavailable: The name is invalid, or a request failed. The message states the cause.
    """
    revision = PINNED_REVISIONS.get(name)
    try:
        cached_paths = [huggingface_hub.try_to_load_from_cache(name, file, revision=revision) for file in required]
        if all(isinstance(path, str) for path in cached_paths):
            return Path(str(cached_paths[0])).parent
        if constants.HF_HUB_OFFLINE:
            raise ValueError("HF_HUB_OFFLINE is set")
        with _build_client(name) as client:
            for file in (*required, *optional):
                url = huggingface_hub.hf_hub_url(name, file, revision=revision)
                try:
                    _download_file(client, url, directory / file)
                except httpx2.HTTPStatusError as error:
                    if file in required or error.response.status_code != HTTPStatus.NOT_FOUND:
                        raise
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        if revision is None:  # a branch may move, so its partial files can't be resumed later
            shutil.rmtree(directory, ignore_errors=True)
        raise ModelUnavailable(
            f"Can't download the model {name}: {_describe_error(error)}. Then run `reverie index`."
        ) from error
    return directory


def _build_client(name: str) -> httpx2.Client:
    # The hub's own download functions are not used: they pass unbounded timeouts from the environment to the socket,
    # send the token to any endpoint, and bypass a mirror through Xet.
    needs_token = name not in PINNED_REVISIONS and constants.ENDPOINT == OFFICIAL_ENDPOINT
    token = huggingface_hub.get_token() if needs_token else None
    read_timeout = min(max(constants.HF_HUB_DOWNLOAD_TIMEOUT, MIN_READ_TIMEOUT_SECONDS), MAX_READ_TIMEOUT_SECONDS)
    return httpx2.Client(
        headers={"Accept-Encoding": "identity"} | ({"Authorization": f"Bearer {token}"} if token else {}),
        timeout=httpx2.Timeout(read_timeout, connect=CONNECT_TIMEOUT_SECONDS),
        follow_redirects=True,
        transport=httpx2.HTTPTransport(proxy=_find_proxy_url()),
    )


def _find_proxy_url() -> httpx2.URL | None:
    endpoint, proxies = httpx2.URL(constants.ENDPOINT), getproxies()
    proxy = proxies.get(endpoint.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(endpoint.netloc.decode("ascii")):
        return None
    url = httpx2.URL(proxy if "://" in proxy else f"http://{proxy}")
    # Desktop proxy settings write `socks://`, which httpx2 rejects.
    return url.copy_with(scheme="socks5h") if url.scheme == "socks" else url


def _download_file(client: httpx2.Client, url: str, path: Path) -> None:
    """Download `url` to `path`, resuming after each interruption that made progress."""
    partial_path = path.with_name(f"{path.name}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    while not path.exists():
        partial_path.touch()
        offset = partial_path.stat().st_size
        try:
            _append_response_body(client, url, partial_path, offset)
        except httpx2.TransportError:
            if partial_path.stat().st_size <= offset:
                raise
        else:
            replace_file(partial_path, path)


def _append_response_body(client: httpx2.Client, url: str, path: Path, offset: int) -> None:
    with client.stream("GET", url, headers={"Range": f"bytes={offset}-"} if offset else None) as response:
        if offset and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # the previous attempt received the last byte
        response.raise_for_status()
        is_resumed = response.status_code == HTTPStatus.PARTIAL_CONTENT
        size = int(response.headers.get("Content-Length", 0))
        # `disable=None` draws the bar only on a terminal.
        progress = tqdm(desc=path.stem, total=size, unit="B", unit_scale=True, delay=1, leave=False, disable=None)
        with progress, path.open("ab" if is_resumed else "wb") as file:
            for chunk in response.iter_bytes():
                progress.update(file.write(chunk))


def _describe_error(error: Exception) -> str:
    """Describe the cause and its remedy, without the credentials that a URL may contain."""
    match error:
        case httpx2.HTTPStatusError(request=request, response=response):
            remedy = "check the model's name and your access to it" if response.is_client_error else "try again later"
            status = f"HTTP {response.status_code} {response.reason_phrase}"
            return f"{request.url.host} answered {status} for {Path(request.url.path).name}; {remedy}"
        case httpx2.TransportError(request=request):
            route = f" through the proxy {proxy.netloc.decode('ascii')}" if (proxy := _find_proxy_url()) else ""
            cause = f"{type(error).__name__}: {error}"
            return f"the request to {request.url.host}{route} failed ({cause}); set HF_ENDPOINT or check the proxy"
        case _:
            return str(error).rstrip(".")
