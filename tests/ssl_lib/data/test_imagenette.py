"""torchvision's real download and unpacking, of a small archive from a local server."""

import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from torchvision.datasets import Imagenette

from ssl_lib import InputError
from tests.support.samples import catalog_of, write_photos


def test_download(tmp_path, cache, monkeypatch):
    layout = {f"{s}/{c}": 10 for s in ("train", "val") for c in ("n01440764", "n02102040")}
    write_photos(tmp_path / "imagenette2-320", layout)
    for file in list(tmp_path.glob("imagenette2-320/*/*/*.png")):
        file.rename(file.with_suffix(".JPEG"))
    made = shutil.make_archive(str(tmp_path / "made"), "gztar", tmp_path, "imagenette2-320")
    md5 = hashlib.md5((tmp_path / made).read_bytes()).hexdigest()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/imagenette2-320.tgz"
    monkeypatch.setitem(Imagenette._ARCHIVES, "320px", (url, md5))
    try:
        with pytest.raises(InputError, match=r"could not be downloaded.*404"):
            catalog_of("imagenette", cache)
        shutil.move(made, tmp_path / "imagenette2-320.tgz")
        assert len(catalog_of("imagenette", cache).items) == 40
    finally:
        server.shutdown()
        server.server_close()
    assert len(catalog_of("imagenette", cache).split()[0].test) == 20  # without the server
