"""Adapts modded-nanogpt.

`prepare` checks the checkout, and `run` reports the first step at or below the target loss.
"""

import json
import math
import re
import subprocess
import sys
from pathlib import Path

from common import need_program, setting

# Anchored, because a log begins with the script's own source. A loss of nan doesn't match.
VALIDATION = re.compile(r"step:(\d+)/\d+ val_loss:(\d+\.\d+) train_time:")
# A tuned run ends within its noise of the target, and some seeds miss it. Such a miss costs
# 50 steps for each 0.001.
NEAR_MISS = 0.005
STEPS_FOR_A_MISS = 50_000


def script() -> str:
    return setting("NANOGPT_SCRIPT", "the training script's path")


def target() -> float:
    value = setting("NANOGPT_TARGET", "a validation loss")
    if not re.fullmatch(r"\d+(\.\d+)?", value):
        sys.exit(f"task.vars.NANOGPT_TARGET must be a number such as 3.28, not {value!r}.")
    return float(value)


def prepare() -> None:
    if not Path(script()).is_file():
        sys.exit(
            f"There is no {script()}. "
            "Run in a checkout of modded-nanogpt, or set task.vars.NANOGPT_SCRIPT."
        )
    if not any(Path("data/fineweb10B").glob("fineweb_val_*.bin")):
        sys.exit("The FineWeb shards are missing. Run: python data/cached_fineweb10B.py 40")
    need_program("torchrun", "Activate the environment that has the checkout's requirements.")
    print(
        f"Each evaluation trains to a loss of {target()}. "
        "There is no held-out split, so merges rest on dev."
    )


def run() -> None:
    losses = []
    command = ["torchrun", "--standalone", "--nproc_per_node=gpu", script()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, errors="replace") as training:
        for line in training.stdout or []:
            print(line, end="", file=sys.stderr, flush=True)
            match = VALIDATION.match(line)
            if match:
                losses.append((int(match[1]), float(match[2])))
    if training.returncode:
        sys.exit(f"torchrun exited with {training.returncode}.")
    if not losses:
        sys.exit("The script printed no line like `step:125/3375 val_loss:4.65000 train_time:...`.")
    for step, loss in losses:
        if loss <= target():
            print(json.dumps({"steps": step, "val_loss": loss}))
            return
    step, loss = losses[-1]
    if loss > target() + NEAR_MISS:
        lowest = min(loss for _, loss in losses)
        sys.exit(f"The validation loss never reached {target()}. Its lowest was {lowest}.")
    penalty = math.ceil(round((loss - target()) * STEPS_FOR_A_MISS, 6))
    print(json.dumps({"steps": step + penalty, "val_loss": loss}))


if __name__ == "__main__":
    {"prepare": prepare, "run": run}[sys.argv[1]]()
