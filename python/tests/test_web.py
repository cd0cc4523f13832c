"""https:// and gs://, on a small web server that these tests start."""

import gzip
import json
import os
import re
import ssl
import subprocess
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import datafusion_cuda as dc


def parquet() -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"n": [1, 2]}), sink)
    return bytes(sink.getvalue())


FILES = {
    "/data/my sales.parquet": parquet(),
    "/data/t.csv.gz": gzip.compress(b"Title\n\nn;m\n1;a\n2;b\n"),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path.startswith("/locked"):
            return self.refuse()
        if (body := FILES.get(unquote(self.path))) is None:
            return self.send_error(404)
        part = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        self.send_response(206 if part else 200)
        if part:
            self.send_header("Content-Range", f"bytes {part[1]}-{part[2]}/{len(body)}")
            body = body[int(part[1]) : int(part[2]) + 1]
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Last-Modified", "Wed, 31 Jan 2024 00:00:00 GMT")
        self.send_header("ETag", '"1"')
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_PUT = do_GET

    def refuse(self) -> None:
        """As Amazon's S3 does, it sends the request back."""
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = f"<Error><Code>SignatureDoesNotMatch</Code>{self.headers}</Error>".encode()
        self.send_response(403)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory: pytest.TempPathFactory) -> str:
    """A file with a certificate for this machine, and its key."""
    request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout - -subj /CN=test"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    path = tmp_path_factory.mktemp("tls") / "server.pem"
    path.write_bytes(subprocess.check_output([*request.split(), *extensions.split()]))
    return str(path)


@pytest.fixture
def origin(certificate: str, monkeypatch: pytest.MonkeyPatch) -> Iterator[str]:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    monkeypatch.setenv("SSL_CERT_FILE", certificate)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_https(gpu: dc.Connection, origin: str) -> None:
    total = "SELECT sum(n) FROM read_parquet($1) JOIN read_csv($2) USING (n)"
    urls = [f"{origin}/data/my%20sales.parquet", f"{origin}/data/t.csv.gz"]
    assert gpu.sql(total, urls).fetchall() == [(3,)]
    with pytest.raises(dc.FileError, match=r"missing\.csv.*404"):
        gpu.register("t", f"{origin}/missing.csv")
    with pytest.raises(dc.FileError, match="may not have"):
        gpu.register("t", f"{origin}/%2E%2E/data/t.csv.gz")


def test_gs(gpu: dc.Connection, origin: str, monkeypatch: pytest.MonkeyPatch) -> None:
    for name in [name for name in os.environ if name.startswith("GOOGLE_")]:
        monkeypatch.delenv(name)
    # An account that needs no token, so that only this server is asked for anything.
    account = dict.fromkeys(["private_key", "private_key_id", "client_email"], "test")
    key = {**account, "disable_oauth": True, "gcs_base_url": origin}
    monkeypatch.setenv("GOOGLE_SERVICE_ACCOUNT_KEY", json.dumps(key))
    assert gpu.sql("SELECT sum(n) FROM 'gs://data/my sales.parquet'").fetchall() == [(3,)]


def test_a_refusal_shows_no_credentials(
    cpu: dc.Connection, origin: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        monkeypatch.setenv(name, "hunter2")
    monkeypatch.setenv("AWS_ENDPOINT", origin)
    for text, cause in (
        ("FROM 's3://locked/t/'", "SignatureDoesNotMatch"),
        ("COPY (SELECT 1) TO 's3://locked/t.parquet'", "SignatureDoesNotMatch"),
        ("COPY (SELECT 1) TO 's3://locked/t.csv'", "SignatureDoesNotMatch"),
    ):
        with pytest.raises(dc.Error, match=cause) as caught:
            cpu.sql(text)
        assert "hunter2" not in str(caught.value)


def test_a_download_ends_with_its_connection(
    cpu: dc.Connection, origin: str, monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> None:
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    cpu.register("t", f"{origin}/data/t.csv.gz")
    assert list(tmp_path.rglob("t.csv.gz"))
    cpu.close()
    assert not list(tmp_path.iterdir())


def test_a_url_with_credentials_is_refused_and_not_shown(cpu: dc.Connection, origin: str) -> None:
    with_user = origin.replace("//", "//user:hunter2@")
    for text in (
        f"FROM '{with_user}/data/t.csv.gz'",
        f"FROM read_csv('{origin}/data/t.csv.gz?token=hunter2')",
        f"CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{with_user}/t.csv'",
        f"COPY (SELECT 1) TO '{with_user}/t.csv'",
    ):
        with pytest.raises(dc.Error, match="Give credentials in the environment") as caught:
            cpu.sql(text)
        assert "hunter2" not in str(caught.value)
