"""moto's S3 server on loopback, which can be away for a while and keeps its objects."""

import sys
from contextlib import ExitStack, contextmanager

import fsspec
from moto.server import ThreadedMotoServer

from tests.pipeline.team import free_port, listening


class ObjectStore:
    def __init__(self):
        self.port = free_port()
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "not-a-real-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_MAX_ATTEMPTS": "1",
        }

    def start(self):
        self._server = ThreadedMotoServer("127.0.0.1", self.port, verbose=False)
        self._server.start()

    def stop(self):
        self._server.stop()

    @property
    def files(self):
        return fsspec.filesystem("s3", use_listings_cache=False)

    @contextmanager
    def away(self):
        self.stop()
        try:
            yield
        finally:
            self.start()


class ObjectStoreProcess(ObjectStore):
    def start(self):
        self._running, place = ExitStack(), ["-H", "127.0.0.1", "-p", str(self.port)]
        self._running.enter_context(
            listening(self.port, [sys.executable, "-m", "moto.server", *place])
        )

    def stop(self):
        self._running.close()


@contextmanager
def object_store(monkeypatch, own_process=False):
    store = ObjectStoreProcess() if own_process else ObjectStore()
    for name, value in store.variables.items():
        monkeypatch.setenv(name, value)
    fsspec.get_filesystem_class("s3").clear_instance_cache()
    store.start()
    store.files.mkdir("team")
    try:
        yield store
    finally:  # moto keeps its buckets in the process, where the next test would find them
        if store.files.find("team"):
            store.files.rm(store.files.find("team"))
        store.files.rmdir("team")
        store.stop()
