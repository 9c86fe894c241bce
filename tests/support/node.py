"""A real broker on a thread, with a clock and a disk that the test chooses."""

from kbroker.config.broker import DEV_SETTINGS, BrokerConfig
from kbroker.config.sources import SettingsSource, merge
from kbroker.extensions.http.extension import HttpExtension
from kbroker.extensions.installed import EXTENSIONS
from kbroker.node import Node
from kbroker.security.acls import AclIndex
from kbroker.security.authorizer import Authorizer
from kbroker.system.clock import Clock
from kbroker.system.disk import Disk
from kbroker.testing.loop_thread import LoopThread
from tests.support.wire import Wire

UNCHECKED = Authorizer(
    AclIndex(), BrokerConfig({}), "", print
)  # For a call that a test makes by hand.


class RunningNode:
    def __init__(self, data_dir, settings=None, *, clock=None, disk=None):
        self.data_dir = data_dir
        self.clock = clock or Clock()
        self.settings = {
            **DEV_SETTINGS,
            "listeners": "PLAINTEXT://127.0.0.1:0",
            "log.dirs": str(data_dir),
            **(settings or {}),
        }
        self.disk = disk or Disk()
        self.node = None
        self._wires = []

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        async def start():
            node = Node(
                merge([SettingsSource("the test", self.settings)]),
                self.clock,
                self.disk,
                EXTENSIONS,
            )
            await node.start()
            return node

        self._loop = LoopThread()
        try:
            self.node = self._loop.run(start())
        except BaseException:
            self._loop.close()
            raise
        self.address = str(self.node.endpoint.advertised)

    def stop(self):
        node, self.node = self.node, None
        while self._wires:
            self._wires.pop().close()
        if node:
            self._loop.run(node.stop())
            self._loop.close()
            if node.failure:
                raise node.failure

    def extension(self, kind):
        return next(each for each in self.node.extensions if isinstance(each, kind))

    @property
    def web(self):
        return self.extension(HttpExtension).server

    def restart(self):
        self.stop()
        self.start()

    def connect(self, **options):
        self._wires.append(Wire(self.address, **options))
        return self._wires[-1]

    def on_loop(self, function, *arguments):
        """The broker's state belongs to its loop, so a test looks at it from there."""

        async def call():
            return function(*arguments)

        return self.run(call())

    def run(self, coroutine):
        return self._loop.run(coroutine)

    def advance(self, delta_ms):
        self.on_loop(self.clock.advance, delta_ms)
