"""Run the real `hf upload FOLDER` against a Hub on loopback, and write all that it sent to a file.

python -m tests.search.mock_hub FOLDER FILE
"""

import base64
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

received = []


class Hub(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        received.append(body)
        url = f"http://127.0.0.1:{self.server.server_port}/acme/site"
        answer = {"url": url, "commitUrl": f"{url}/commit/{'a' * 40}", "commitOid": "a" * 40}
        if "/preupload/" in self.path:
            files = json.loads(body)["files"]
            answer["files"] = [{"path": file["path"], "uploadMode": "regular", "shouldIgnore": False} for file in files]
        elif "/commit/" in self.path:
            lines = map(json.loads, body.splitlines())
            received.extend(base64.b64decode(line["value"]["content"]) for line in lines if line["key"] == "file")
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    settings = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_TOKEN": "testing"}
    settings |= dict.fromkeys(("HF_HUB_DISABLE_XET", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_UPDATE_CHECK"), "1")
    subprocess.run(["hf", "upload", "acme/site", sys.argv[1]], env=os.environ | settings, check=True)
    Path(sys.argv[2]).write_bytes(b"".join(received))
