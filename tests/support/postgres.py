"""A real PostgreSQL."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def postgres_server():
    """A server of its own on loopback, and a function that runs SQL on it."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    programs = Path(initdb).resolve().parent
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            subprocess.run(
                [programs / program, *arguments], user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL
            )

        run("initdb", "--pgdata=data", "--username=hubwire", "--auth=trust", "--encoding=UTF8", "--no-sync")
        run("pg_ctl", "start", "--pgdata=data", "--log=log", "-o", f"-h 127.0.0.1 -p {port} -k {folder}")
        try:
            yield (
                port,
                lambda text: run(
                    "psql", "-h", "127.0.0.1", "-p", str(port), "-U", "hubwire", "-c", text, "postgres"
                ),
            )
        finally:
            run("pg_ctl", "stop", "--pgdata=data", "--mode=immediate")
