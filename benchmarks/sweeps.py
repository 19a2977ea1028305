"""The sweep of 15 pairs and three seeds beside plain PyTorch Geometric, each as a whole process.

The baseline's seeds repeat the same work one after another, so it runs one, and that part of its time counts thrice.
"""

import argparse
import json
import sys
from pathlib import Path

from measurement import GRAPHCL, format_ratio, print_header, print_row, run_process

SEED_COUNT = 3
GOALS = {"MUTAG": 7, "PROTEINS": 10, "NCI1": 15}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    print_header("Data", "Baseline (s)", "Lab (s)", "Ratio", "Goal on a CPU")
    for name, goal in GOALS.items():
        plain, output = run_process(sys.executable, Path(__file__).with_name("pyg_graphcl.py"), name, device)
        plain += (SEED_COUNT - 1) * json.loads(output)["seconds"]
        fast, _ = run_process(*GRAPHCL, "sweep", name, "--seeds", SEED_COUNT, "--device", device)
        print_row(name, plain, fast, format_ratio(plain / fast), f"{goal}×")
