"""Runs every benchmark that the first table of docs/performance.md comes from."""

import subprocess
import sys
from pathlib import Path

NAMES = ("landing", "pipeline", "produce", "fetch", "latency", "footprint")

if __name__ == "__main__":
    for name in NAMES:
        print(f"\n== {name}", flush=True)
        script = Path(__file__).with_name(f"{name}.py")
        subprocess.run([sys.executable, script, *sys.argv[1:]], check=True)
