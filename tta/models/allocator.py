"""Keeping freed memory in the process, which makes a large step on a CPU about a fifth faster.

glibc hands each large tensor back to the kernel, which must then zero its pages for the next one.
"""

import ctypes
import os
import platform
from functools import cache

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


@cache
def _is_ours_to_set() -> bool:
    return platform.libc_ver()[0] == "glibc" and not any(
        k.startswith("MALLOC_") for k in os.environ
    )


def keep_freed_memory() -> None:
    if _is_ours_to_set():
        ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, -1)


def release_freed_memory() -> None:
    if _is_ours_to_set():
        ctypes.CDLL(None).malloc_trim(0)
