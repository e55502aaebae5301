"""Builds a confinement with one wall missing, tells the daemon that it is confined, and prints the reply."""

import ctypes
import json
import os
import socket
import struct
import subprocess
import sys

NAMESPACES = {
    "mount": os.CLONE_NEWNS,
    "PID": os.CLONE_NEWPID,
    "network": os.CLONE_NEWNET,
    "IPC": os.CLONE_NEWIPC,
}
PR_SET_SECCOMP = 22
PR_SET_NO_NEW_PRIVS = 38
SECCOMP_MODE_FILTER = 2
NETLINK_SOCK_DIAG = 4

control_path, missing = sys.argv[1:]
libc = ctypes.CDLL(None, use_errno=True)


def make_sockets():
    return socket.create_server(("", 0)), socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_SOCK_DIAG)


def enter_namespaces():
    uid = os.geteuid()
    gid = os.getegid()
    os.unshare(os.CLONE_NEWUSER | sum(flag for name, flag in NAMESPACES.items() if name != missing))
    for name, line in [("setgroups", "deny"), ("uid_map", f"0 {uid} 1"), ("gid_map", f"0 {gid} 1")]:
        with open(f"/proc/self/{name}", "w") as file:
            file.write(line)


def restrict():
    if missing == "everything":
        return
    if missing not in ("mount", "hiding"):
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", os.path.dirname(control_path)], check=True)
    if missing == "isolation":
        subprocess.run("ip link add out type veth peer name far && ip link set out up", shell=True, check=True)
    if missing != "no_new_privs":
        assert libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
    if missing == "seccomp":
        return
    allow_all = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
    program = struct.pack("HP", 1, ctypes.addressof(allow_all))
    assert libc.prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program, 0, 0) == 0


control = socket.socket(socket.AF_UNIX)
control.connect(control_path)
host_listener, host_netlink = make_sockets()
if missing != "everything":
    enter_namespaces()
listener, netlink = make_sockets()

to_child, to_parent = socket.socketpair()
child = os.fork()
if child == 0:
    to_child.close()
    restrict()
    to_parent.send(b"!")
    to_parent.recv(1)
    os._exit(0)
to_parent.close()
assert to_child.recv(1)

sockets = [host_listener if missing == "listener" else listener, host_netlink if missing == "netlink" else netlink]
replies = control.makefile()
control.sendall(json.dumps({"launch": {"pid": child, "name": "agent", "scope": None, "confined": True}}).encode() + b"\n")
assert "ready" in replies.readline()
socket.send_fds(control, [b"\n"], [each.fileno() for each in sockets])
print(replies.readline(), end="")
