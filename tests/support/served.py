"""`hubwire serve` in a process of its own."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

import urllib3


@dataclass
class Served:
    link: str

    def __post_init__(self):
        self.url, self.token = self.link.split("/#token=")

    def __call__(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {self.token}"}
        reply = urllib3.request(method, f"{self.url}/api/v1{path}", json=body, headers=headers, timeout=60)
        return reply.status, json.loads(reply.data or "null")


@contextmanager
def serving(*arguments, **environment):
    command = [sys.executable, "-m", "hubwire", "serve", "--port", "0", *arguments]
    with subprocess.Popen(
        command, env=os.environ | environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield Served(process.stdout.readline().strip())
        finally:
            process.terminate()
    assert process.returncode == 0
