"""Time every draw beside its peers, in one run. Needs torch; uses the `mkl` package if it is there.

A ratio is the peer's time over ours, so above 1 we are faster.
"""

import argparse
import os
import re
from contextlib import AbstractContextManager, nullcontext

import cases
import interfaces
import numpy as np
import torch
from cases import Case
from timing import best_seconds, cpu_name

import stateless_rng as sr
from stateless_rng import _core

GROUPS = {
    group.__name__: group
    for group in (
        *(cases.normals, cases.generator, cases.draws, cases.parts, cases.multinomial),
        *(interfaces.stateful, interfaces.dask, interfaces.command_line, cases.sweep),
    )
}


def measure(case: Case) -> dict[str, float]:
    """Nanoseconds for each value."""
    sr.set_num_threads(case.threads)
    os.environ["STATELESS_RNG_NUM_THREADS"] = str(case.threads)  # for the command line

    def setting(name: str) -> AbstractContextManager[object]:
        in_mode = name == "stateless_rng" and case.name.startswith("cuda_rng")
        return sr.torch.cuda_rng(gpu="H100") if in_mode else nullcontext()

    seconds = best_seconds({"stateless_rng": case.ours} | case.peers, setting=setting)
    return {name: 1e9 * time / case.values for name, time in seconds.items()}


def save_chart(results: dict[str, dict[str, float]], path: str) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams["svg.fonttype"] = "none"
    times = dict(results["normal, 4 million, 1 thread(s)"])
    times["stateless_rng, two threads"] = results["normal, 4 million, 2 thread(s)"]["stateless_rng"]
    names = sorted(times, key=times.__getitem__, reverse=True)
    figure, axes = plt.subplots(figsize=(7, 2.6), layout="constrained")
    colours = ["#0b6e99" if "stateless" in name else "#a8a8a8" for name in names]
    axes.bar_label(
        axes.barh(names, [1e3 / times[name] for name in names], color=colours), fmt=" %.0f"
    )
    axes.set_xlabel(f"million float32 normals a second ({cpu_name()}, {sr.instruction_set()})")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"default: {' '.join(GROUPS)}")
    parser.add_argument("--match", default="", help="only cases that this regular expression finds")
    parser.add_argument("--every-isa", action="store_true", help="on each instruction set in turn")
    parser.add_argument("--chart", help="save a chart of the group `normals` here")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for isa in (
        _core.supported_instruction_sets() if arguments.every_isa else [sr.instruction_set()]
    ):
        _core.use_instruction_set(isa)
        os.environ["STATELESS_RNG_ISA"] = isa
        print(f"{cpu_name()}, {isa}; NumPy {np.__version__}, torch {torch.__version__}")
        results, worst = {}, {}
        for group in arguments.groups or GROUPS:
            for case in GROUPS[group]():
                if not re.search(arguments.match, case.name):
                    continue
                results[case.name] = measure(case)
                (_, ours), *peers = results[case.name].items()
                ratios = ", ".join(f"{name} {time / ours:.2f}x" for name, time in peers)
                print(f"{case.name:<52}{ours:>10.2f} ns/value  {ratios}", flush=True)
                if not peers[0][0].startswith("our "):
                    worst[case.name] = min(time for _, time in peers) / ours
        print("Worst against the fastest peer:")
        for name in sorted(worst, key=worst.__getitem__)[:5]:
            print(f"  {worst[name]:.2f}x  {name}")
    if arguments.chart:
        save_chart(results, arguments.chart)


if __name__ == "__main__":
    main()
