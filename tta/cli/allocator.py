"""Keeping freed memory in the process, which makes a large step on a CPU about a fifth faster.

glibc hands each large tensor back to the kernel, which must then zero its pages for the next one.
"""

import ctypes
import os
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """It cannot be undone, so it is only for a process of our own."""
    is_chosen = any(name.startswith("MALLOC_") for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not is_chosen:
        ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, -1)
