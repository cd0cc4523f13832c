"""Buckets, on a MinIO server that these tests start. `minio` must be on the PATH."""

import os
import shutil
import socket
import socketserver
import subprocess
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow.fs import S3FileSystem

import datafusion_cuda as dc

KEY, SECRET = "analyst-key", "analyst-secret"
LOOPBACK = "127.0.0.1"

# The library reads its credentials from the environment when it first meets a bucket.
pytestmark = pytest.mark.usefixtures("credentials")


@pytest.fixture(scope="module")
def port(tmp_path_factory: pytest.TempPathFactory) -> Iterator[int]:
    if not shutil.which("minio"):
        pytest.skip("minio is not on the PATH")
    with socket.create_server((LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    home = tmp_path_factory.mktemp("minio")
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "MINIO_ROOT_USER": KEY,
        "MINIO_ROOT_PASSWORD": SECRET,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }
    command = ["minio", "server", "--quiet", "--address", f"{LOOPBACK}:{port}", str(home / "data")]
    with subprocess.Popen(command, env=env) as server:
        try:
            wait_until_ready(server, port)
            yield port
        finally:
            server.kill()


def wait_until_ready(server: subprocess.Popen[bytes], port: int) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), direct.open(f"http://{LOOPBACK}:{port}/minio/health/cluster"):
            return
        time.sleep(0.1)
    pytest.fail("minio did not start")


@pytest.fixture(scope="module")
def s3(port: int) -> S3FileSystem:
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        files = S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region="us-east-1",
            endpoint_override=f"http://{LOOPBACK}:{port}",
            allow_bucket_creation=True,
        )
    files.create_dir("bucket")
    return files


@pytest.fixture
def credentials(monkeypatch: pytest.MonkeyPatch, port: int) -> None:
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setenv("AWS_ENDPOINT", f"http://{LOOPBACK}:{port}")
    monkeypatch.setenv("AWS_ALLOW_HTTP", "true")


def put(s3: S3FileSystem, key: str, data: str) -> None:
    with s3.open_output_stream(f"bucket/{key}") as file:
        file.write(data.encode())


def test_parquet_is_decoded_on_the_gpu(gpu: dc.Connection, s3: S3FileSystem) -> None:
    for month in (9, 10):
        rows = pa.table({"Amount": [month, 1]})
        pq.write_table(rows, f"bucket/my sales/month={month}/0.parquet", filesystem=s3)
    put(s3, "my sales/_SUCCESS", "")
    gpu.register("sales", "s3://bucket/my sales")
    query = "SELECT month, sum(amount) FROM sales GROUP BY month ORDER BY month"
    assert gpu.sql(query).fetchall() == [(9, 10), (10, 11)]
    assert "ParquetScan" in gpu.explain(query)
    assert KEY not in str(gpu.sql(f"EXPLAIN VERBOSE {query}").fetchall())
    one = "SELECT sum(amount) FROM 's3://bucket/my sales/month=1*/*.parquet'"
    assert gpu.sql(one).fetchall() == [(11,)]


def test_a_listing_of_over_1000_objects_is_whole(cpu: dc.Connection, s3: S3FileSystem) -> None:
    for number in range(1100):
        put(s3, f"many/{number}.csv", f"n\n{number}\n")
    total = "SELECT count(*), sum(n) FROM 's3://bucket/many/*.csv'"
    assert cpu.sql(total).fetchall() == [(1100, sum(range(1100)))]


def test_untidy_text_in_partitions(cpu: dc.Connection, s3: S3FileSystem) -> None:
    for month in (9, 10):
        put(s3, f"reports/month={month}/0.csv", "Report\n\nshop;n\nOslo;1,5\n")
    total = "SELECT max(month), sum(n) FROM 's3://bucket/reports/**/*.csv'"
    assert cpu.sql(total).fetchall() == [(10, 3.0)]


def test_a_table_follows_its_folder(cpu: dc.Connection, s3: S3FileSystem) -> None:
    for number in range(2):
        cpu.sql("SELECT ? AS n", [number]).write_parquet(f"s3://bucket/out/{number}.parquet")
        assert cpu.sql("SELECT count(n) FROM 's3://bucket/out/'").fetchall() == [(number + 1,)]
    cpu.sql("COPY (SELECT 2 AS n) TO 's3://bucket/out/2.parquet'")
    assert sorted(pq.read_table("bucket/out", filesystem=s3)["n"].to_pylist()) == [0, 1, 2]


def test_faults_name_the_object(cpu: dc.Connection, s3: S3FileSystem) -> None:
    put(s3, "bad/t.csv", "a,b\n1,2\n3,4\n5\n")
    put(s3, "nested/old/t.csv", "a\n1\n")
    for key, cause in (
        ("bad/t.csv", "s3://bucket/bad/t.csv: line 4"),
        ("missing.csv", "no data files"),
        ("nested", "subfolder"),
    ):
        with pytest.raises(dc.FileError, match=cause):
            cpu.register("t", f"s3://bucket/{key}")


@pytest.mark.usefixtures("s3")
def test_a_refusal_shows_no_credentials(
    cpu: dc.Connection, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    with pytest.raises(dc.FileError, match="SignatureDoesNotMatch") as caught:
        cpu.register("t", "s3://bucket/any/")
    assert KEY not in str(caught.value) and "wrong-secret" not in str(caught.value)


class Relay(socketserver.ThreadingTCPServer):
    """Passes connections on to the server, but drops the first that sends much."""

    daemon_threads = True

    def __init__(self, port: int) -> None:
        super().__init__((LOOPBACK, 0), Relayed)
        self.port, self.has_dropped = port, False


class Relayed(socketserver.BaseRequestHandler):
    server: Relay

    def handle(self) -> None:
        with socket.create_connection((LOOPBACK, self.server.port)) as upstream, suppress(OSError):
            threading.Thread(target=self.send_requests, args=(upstream,), daemon=True).start()
            sent = 0
            while data := upstream.recv(1 << 14):
                sent += len(data)
                if sent > 1 << 20 and not self.server.has_dropped:
                    self.server.has_dropped = True
                    self.request.shutdown(socket.SHUT_RDWR)
                    return
                self.request.sendall(data)

    def send_requests(self, upstream: socket.socket) -> None:
        with suppress(OSError):
            while data := self.request.recv(1 << 14):
                upstream.sendall(data)


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_a_dropped_connection_loses_no_rows(
    cpu: dc.Connection, s3: S3FileSystem, port: int, monkeypatch: pytest.MonkeyPatch, extension: str
) -> None:
    rows, key = 400_000, f"large.{extension}"
    if extension == "csv":
        put(s3, key, "n\n" + "".join(f"{n}\n" for n in range(rows)))
    else:
        table = pa.table({"n": range(rows)})
        pq.write_table(table, f"bucket/{key}", filesystem=s3, compression="none")
    with Relay(port) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT", f"http://{LOOPBACK}:{relay.server_address[1]}")
        cpu.register("t", f"s3://bucket/{key}")
        answer = cpu.sql("SELECT count(*), sum(n) FROM t").fetchall()
        relay.shutdown()
    assert relay.has_dropped
    assert answer == [(rows, sum(range(rows)))]
