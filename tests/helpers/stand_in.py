"""As much of the Hub's HTTP interface as its clients need to read a repository, served from a folder."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

COMMIT, TAGGED = "1" * 40, "2" * 40
ROUTE = re.compile(r"(/api/\w+|/datasets)?/([^/]+/[^/]+)(?:/(revision|tree|resolve|paths-info)/([^/]+)/?(.*))?")


def entry(repository, path):
    name = path.relative_to(repository).as_posix()
    kind, size = ("directory", 0) if path.is_dir() else ("file", path.stat().st_size)
    return {"type": kind, "path": name, "rfilename": name, "size": size, "oid": hashlib.sha1(name.encode()).hexdigest()}


class Handler(BaseHTTPRequestHandler):
    commit = COMMIT

    def answer(self, status, body, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), "X_Repo_Commit": self.commit, **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_GET(self):
        url, sent = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        route = ROUTE.fullmatch(unquote(url.path))
        self.commit, suffix = (TAGGED, "@v1") if route and route[4] in ("v1", TAGGED) else (COMMIT, "")
        if not route or not (repository := self.server.root / f"{route[2]}{suffix}").is_dir():
            return self.answer(404, {"error": "Repository not found"}, X_Error_Code="RepoNotFound")
        action, path = route[3], repository / (route[5] or "")
        if not path.exists():
            return self.answer(404, {"error": "Entry not found"}, X_Error_Code="EntryNotFound")
        if action == "resolve":
            content, part = path.read_bytes(), re.match(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
            tag = f'"{hashlib.sha1(content).hexdigest()}"'
            body = content[int(part[1]) : int(part[2] or len(content)) + 1] if part else content
            return self.answer(206 if part else 200, body, ETag=tag)
        if action == "tree":
            found = path.rglob("*") if "recursive=true" in url.query.lower() else path.iterdir()
            return self.answer(200, [entry(repository, own) for own in sorted(found)])
        if action == "paths-info":
            asked = (repository / name for name in parse_qs(sent).get("paths", []))
            return self.answer(200, [entry(repository, own) for own in asked if own.exists()])
        files = [entry(repository, own) for own in sorted(repository.rglob("*")) if own.is_file()]
        return self.answer(200, {"id": route[2], "sha": self.commit, "siblings": files})

    do_HEAD = do_POST = do_GET

    def log_message(self, *_arguments):
        pass


@contextmanager
def hub(root):
    """Serves root/owner/name, with root/owner/name@v1 as its revision v1, and gives the address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.root = root
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
