"""Where the archives lie. A release's code imports this too, so it imports nothing of tta."""

from pathlib import Path

FOLDER = Path(__file__).parent
# Paths are relative to an unpacked archive.
LOCAL = ["data_root=data", "cache_dir=cache", "logger=none", "device=cpu", "precision=fp32"]
