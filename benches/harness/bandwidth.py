"""How far each kernel and decoder is from the rate at which one thread reads memory."""

import subprocess

from .bench import Bench, helper_command

BATCHES = 8192


def rates(*arguments: object) -> list[tuple[str, float, float]]:
    lines = subprocess.check_output(helper_command(*arguments), text=True).splitlines()
    return [(name, float(first), float(second)) for name, first, second in (line.split("\t") for line in lines)]


def run(bench: Bench) -> None:
    batches = max(int(BATCHES * min(bench.scale, 1)), 4)
    kernels = rates("kernels", batches)
    plain = kernels[0][1]
    table = [[name, f"{far / 1e9:.1f}", f"{far / plain:.2f}", f"{near / 1e9:.1f}"] for name, far, near in kernels]
    bench.report.table(
        "Kernels, on one thread", ["GB/s of input", "from memory", "of plain reading", "in cache"], table
    )
    table = [
        [name, f"{stored / 1e9:.2f}", f"{stored / plain:.2f}", f"{values / 1e6:,.0f}"]
        for name, stored, values in rates("decoders", bench.folder(), batches // 4)
    ]
    header = ["", "GB/s of the file", "of plain reading", "million values/s"]
    bench.report.table("Decoders, on one thread, with checksums, to plain Arrow arrays", header, table)
