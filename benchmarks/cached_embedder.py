"""The local embedder, for the scripted provider to serve, with its vectors kept between runs."""

import hashlib
import sqlite3
import threading

import numpy as np

from sessiond.providers.local.embedder import MiniLM


class CachedEmbedder:
    def __init__(self, file):
        self._model = MiniLM(offline=False)
        self._lock = threading.Lock()
        self._db = sqlite3.connect(file, check_same_thread=False, isolation_level=None)
        self._db.execute("PRAGMA synchronous=OFF")
        self._db.execute(
            "CREATE TABLE IF NOT EXISTS vectors (digest BLOB PRIMARY KEY, vector BLOB)"
        )

    def __call__(self, text):
        digest = hashlib.sha256(text.encode()).digest()
        with self._lock:
            row = self._db.execute(
                "SELECT vector FROM vectors WHERE digest = ?", [digest]
            ).fetchone()
            if row is None:
                row = [self._model.embed([text]).astype(np.float32).tobytes()]
                self._db.execute("INSERT INTO vectors VALUES (?, ?)", [digest, *row])
        return np.frombuffer(row[0], np.float32).astype(float).round(4).tolist()
