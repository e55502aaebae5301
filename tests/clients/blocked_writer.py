"""Writes the given number of bytes. On standard error it prints how many had been taken when its reader first stopped."""

import os
import select
import sys

STOPPED_AFTER_SECONDS = 2
# Less than this fits in the reader's own buffers, before it has connected to anything.
BUFFERED_BY_READER = 1 << 20

total = int(sys.argv[1])
written = 0
os.set_blocking(1, False)
while written < total:
    if select.select([], [1], [], STOPPED_AFTER_SECONDS)[1]:
        written += os.write(1, bytes(min(1 << 16, total - written)))
    elif written > BUFFERED_BY_READER:
        break
print(written, file=sys.stderr, flush=True)
os.set_blocking(1, True)
sys.stdout.buffer.write(bytes(total - written))
