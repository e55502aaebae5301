"""Runs a command at a terminal whose output is held up, so that its prompt cannot appear yet, and reports on the echo.

Usage: hidden_prompt.py KEYS COMMAND...
"""

import contextlib
import os
import signal
import subprocess
import sys
import termios
import time

keyboard, terminal = os.openpty()


def echoes() -> bool:
    return bool(termios.tcgetattr(terminal)[3] & termios.ECHO)


def report_echo(moment: str) -> None:
    print(f"{moment}: echo {'on' if echoes() else 'off'}")


# A test run that was started in the background passes on an ignored SIGINT.
signal.signal(signal.SIGINT, signal.SIG_DFL)
report_echo("at the start")
termios.tcflow(terminal, termios.TCOOFF)
command = subprocess.Popen(["setsid", "--ctty", *sys.argv[2:]], stdin=terminal, stdout=terminal, stderr=terminal)
deadline = time.monotonic() + 60
while echoes() and time.monotonic() < deadline:
    time.sleep(0.01)
report_echo("before the prompt")

termios.tcflow(terminal, termios.TCOON)
os.write(keyboard, sys.argv[1].encode())
print("status:", command.wait())
report_echo("at the end")

os.close(terminal)
screen = b""
with contextlib.suppress(OSError):
    while chunk := os.read(keyboard, 4096):
        screen += chunk
print("screen:", " ".join(screen.decode().split()))
