"""Throw-away Redis, PostgreSQL and PgBouncer servers on loopback, for tests and benchmarks."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import nullcontext
from pathlib import Path

import psycopg
import redis

from tests.small_disk import SmallDisk


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=60, interval=0.02):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition.__qualname__} was still false after {seconds} s")
        time.sleep(interval)
    return value


def program(name):
    """Find a server's program. Debian keeps some off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    found = shutil.which(
        name, path=os.pathsep.join(map(str, [*debian, os.environ["PATH"], "/usr/sbin"]))
    )
    if found is None:
        raise FileNotFoundError(f"{name} is not installed; `make test` installs it")
    return found


def make_certificate(folder):
    """Give the paths of a self-signed certificate for this host, and of its key."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    names = "-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost"
    command = [program("openssl"), *request.split(), *names, "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


class Server:
    """A context manager. `stop` and `start` restart the server on the same port."""

    stop_signal = signal.SIGKILL

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="rnmf-server-"))
        self.launch_options = {"cwd": self.folder, "stdout": subprocess.DEVNULL}

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        self.process = subprocess.Popen(self.command(), **self.launch_options)
        wait_until(self.answers)

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait()

    def give_up_root(self):
        """For the servers that refuse to run as root."""
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self.launch_options |= {"user": nobody.pw_uid, "group": nobody.pw_gid}


class RedisServer(Server):
    """Keeps nothing on disk, so it restarts empty."""

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    def command(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        return [program("redis-server"), *options]

    def answers(self):
        try:
            with redis.Redis.from_url(self.url, retry=None) as client:
                return client.ping()
        except redis.ConnectionError:
            return False


class TlsRedisServer(RedisServer):
    """Speaks TLS alone, and wants a password and a client's certificate."""

    def __init__(self):
        super().__init__()
        self.certificate, self.key = make_certificate(self.folder)

    @property
    def url(self):
        files = {"ca_certs": self.certificate, "certfile": self.certificate, "keyfile": self.key}
        query = "&".join(f"ssl_{name}={path}" for name, path in files.items())
        return f"rediss://:p%40ss%2Fword@127.0.0.1:{self.port}?{query}"

    def command(self):
        files = {"ca-cert": self.certificate, "cert": self.certificate, "key": self.key}
        tls = [f"--tls-{name}-file {path}" for name, path in files.items()]
        ports = "--port 0", f"--tls-port {self.port}"
        return [*super().command(), *ports, *tls, "--requirepass p@ss/word"]


class PostgresServer(Server):
    stop_signal = signal.SIGINT  # Fast shutdown: open transactions are aborted.

    def __init__(self, disk_megabytes=None):
        """Given a size, its tables are on a `disk` of their own, apart from its log."""
        super().__init__()
        self.give_up_root()
        self.disk, self.data = None, self.folder / "data"
        options = ["--username=rnmf", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        if disk_megabytes:
            self.data.mkdir()
            owner = {key: self.launch_options.get(key) for key in ("user", "group")}
            self.disk = SmallDisk(self.data, disk_megabytes, **owner)
            self.data = self.disk.view / "data"
            options.append(f"--waldir={self.folder / 'log'}")
        subprocess.run([program("initdb"), *options, self.data], check=True, **self.launch_options)

    def __exit__(self, *_):
        with self.disk or nullcontext():
            super().__exit__()

    def url(self, database="postgres"):
        return f"postgresql://rnmf@127.0.0.1:{self.port}/{database}"

    def command(self):
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "off",
            "max_connections": 200,
            "log_min_messages": "panic",
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        return [program("postgres"), "-D", self.data, *options]

    def answers(self):
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True

    def create_database(self):
        """Give the URL of a new, empty database."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


class PgBouncer(Server):
    """Hands each transaction to the next of a few connections to `postgres`, and resets it."""

    def __init__(self, postgres):
        super().__init__()
        self.give_up_root()
        self.launch_options["stderr"] = subprocess.DEVNULL
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=rnmf\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\n"
            "unix_socket_dir =\nauth_type = any\npool_mode = transaction\n"
            "default_pool_size = 3\nserver_round_robin = 1\nserver_reset_query_always = 1\n"
        )

    url = PostgresServer.url
    answers = PostgresServer.answers

    def command(self):
        return [program("pgbouncer"), "pgbouncer.ini"]
