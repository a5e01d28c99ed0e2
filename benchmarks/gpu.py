"""The whole GPU check in under 10 minutes, most important first, once CIFAR-10 has been fetched.

    python benchmarks/gpu.py [--data-dir DIR] [--out FILE] [CHECK ...]

Each check is a process of its own with a time limit, so that a failure, a crash or a hang costs
only that check. Its result is added to the file, as one line of JSON, as soon as it ends.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import localpc

ROOT = Path(__file__).parents[1]
TESTS = "-m pytest -n 0 -m cuda -k cuda-gpu --tb=short -rfs"
VALIDATE = "-m localpc validate --device {device} --data cifar10 --data-dir {data} --json"
STEPS = "benchmarks/gpu_steps.py --device {device}"
TRAIN = "-m localpc train --device {device} --data cifar10 --data-dir {data} --json"
# Seconds, and the interpreter's arguments. The limits add up to 550 s.
CHECKS = {
    "tests": (80, f"{TESTS} tests/cuda"),
    "shared-tests": (130, f"{TESTS} --ignore tests/cuda -n 4"),
    "validate-float64": (30, f"{VALIDATE} --model vgg5"),
    "validate-float32": (30, f"{VALIDATE} --model vgg13 --dtype float32 --activation tanh"),
    "steps-meta": (60, f"{STEPS} --rule meta"),
    "steps-pc": (60, f"{STEPS} --rule pc"),
    "cifar10": (80, f"{TRAIN} --model vgg13 --preset paper --epochs 10 --precision {{precision}}"),
    "swift": (40, f"{TRAIN} --preset swift --precision {{precision}}"),
    "strict": (40, f"{TRAIN} --preset strict --epochs 2"),
}


def run(name: str, device: str, data: Path) -> dict[str, object]:
    limit, arguments = CHECKS[name]
    precision, folder = "strict" if device == "cpu" else "tf32", shlex.quote(str(data.absolute()))
    words = shlex.split(arguments.format(device=device, data=folder, precision=precision))
    began = time.monotonic()
    # To a file, which keeps what a check printed before it ran out of time.
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            command = [sys.executable, "-u", *words]
            done = subprocess.run(command, stdout=log, stderr=log, cwd=ROOT, timeout=limit)
            status = "failed" if done.returncode else "ran"
        except subprocess.TimeoutExpired:
            status = "out of time"
        log.seek(0)
        output = log.read()
    if status == "ran" and "pytest" in words and " passed" not in output:
        status = "failed"  # all were skipped
    seconds = round(time.monotonic() - began, 1)
    return {"check": name, "status": status, "seconds": seconds, "command": words, "output": output}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=", ".join(CHECKS))
    parser.add_argument("--data-dir", type=Path, default="data")
    parser.add_argument("--out", type=Path, default="runs/gpu-check.jsonl")
    parser.add_argument("--device", default="cuda", help="cpu rehearses the script")
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - CHECKS.keys():
        parser.error(f"unknown check {unknown.pop()}; choose from {', '.join(CHECKS)}")
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    names, all_ran = arguments.checks or list(CHECKS), True
    if any("{data}" in CHECKS[name][1] for name in names):
        localpc.load_data("cifar10", arguments.data_dir)  # a download can take an hour
    for name in names:
        result = run(name, arguments.device, arguments.data_dir)
        with arguments.out.open("a", encoding="utf-8") as file:
            print(json.dumps(result), file=file)
        last_lines = [line[:200] for line in str(result["output"]).splitlines()[-8:]]
        print(f"{name}: {result['status']}, {result['seconds']} s", *last_lines, sep="\n  ")
        sys.stdout.flush()
        all_ran &= result["status"] == "ran"
    sys.exit(not all_ran)


if __name__ == "__main__":
    main()
