"""A loopback relay that can swallow all that its open connections carry, while new ones work."""

import contextlib
import select
import socket
import threading

import sqlalchemy as sa


class Relay:
    """`url` reaches the database of `database_url` through it."""

    def __init__(self, database_url):
        target = sa.make_url(database_url)
        self._target, self._era, self._sockets = (target.host, target.port), 0, set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = target.set(host="127.0.0.1", port=self._listener.getsockname()[1]).render_as_string(False)

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_exception):
        for one in [self._listener, *self._sockets]:
            with contextlib.suppress(OSError), one:
                one.shutdown(socket.SHUT_RDWR)

    def swallow(self):
        self._era += 1

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=(self._listener.accept()[0], self._era), daemon=True).start()

    def _carry(self, near, era):
        with contextlib.suppress(OSError, ValueError), near, socket.create_connection(self._target) as far:
            self._sockets.add(near)
            other = {near: far, far: near}
            for one in other:
                one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while era == self._era:
                for source in select.select(other, [], [])[0]:
                    if not (data := source.recv(2**16)) and era == self._era:
                        raise ConnectionResetError
                    if era == self._era:
                        other[source].sendall(data)
            while near.recv(2**16):
                pass
        self._sockets.discard(near)
