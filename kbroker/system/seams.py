"""What the broker asks of the system besides its `Clock`, its `Disk` and the event loop.

Each name is the system's own function, so a call costs no more than a direct one. A simulation
assigns its own to them, so callers write `seams.name(...)` and never import a name from here.
"""

import os
import select
import socket
import time

from kbroker.system.sockets import OwnedSocket

perf_counter = time.perf_counter  # Paces and measures work.
monotonic = time.monotonic  # For bounds that must hold even when a test moves the `Clock`.
random_bytes = os.urandom  # For ids. Keys, salts and nonces come straight from the system.

getaddrinfo = socket.getaddrinfo
new_socket = OwnedSocket
socketpair = socket.socketpair
if os.name == "posix":  # Windows must get as far as the advice in `posix.py`.
    poll = select.poll
    sendfile = os.sendfile
