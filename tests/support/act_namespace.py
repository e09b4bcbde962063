"""Runs a command in a network namespace of its own, where only the loopback GitHub answers.

`unshare` starts this as: act_namespace.py SOCKET_FD PORT IP COMMAND... It opens the listening
socket inside the namespace, and hands it to the test, which serves it.
"""

import os
import socket
import subprocess
import sys

if __name__ == "__main__":
    descriptor, port, ip, *command = sys.argv[1:]
    subprocess.run([ip, "link", "set", "lo", "up"], check=True)
    with (
        socket.socket(fileno=int(descriptor)) as to_test,
        socket.create_server(("127.0.0.1", int(port))) as listener,
    ):
        socket.send_fds(to_test, [b"listening"], [listener.fileno()])
    os.execv(command[0], command)
