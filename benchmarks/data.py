"""Time reading tables, and learning from tables with blanks.

python benchmarks/data.py --rscript RSCRIPT [SUITE ...]
"""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
from timing import ONE_CORE, blanked, duration, heading, once, options_for, run_r, sample, show, timed

import gpubn

STRUCTURAL_EM = "cat(seconds(found <- structural.em(data)), t(arcs(found)))"


def reading(options: Any) -> None:
    """On all cores, as the libraries read by default."""
    heading("1 M × 37 cells to a `Dataset`", "Time", "Beside", "Ratio")  # noqa: RUF001
    frame = sample("alarm", 1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder) / "alarm.csv", index=False)
        ours = timed(partial(gpubn.Dataset, path))[0]
        as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(frame, pa.string()))
        for label, job in {
            "Arrow's own read": partial(pyarrow.csv.read_csv, path, convert_options=as_text),
            "Polars' read": partial(pl.read_csv, path, infer_schema=False),
        }.items():
            show(
                "CSV of labels",
                duration(ours),
                f"{duration(theirs := timed(job)[0])} ({label})",
                f"{ours / theirs:.2f}",
            )
    codes = timed(partial(gpubn.Dataset, np.stack([frame[name].cat.codes for name in frame], axis=1)))[0]
    enums = pl.from_pandas(frame).cast({name: pl.Enum(frame[name].cat.categories.tolist()) for name in frame})
    sources = {
        "pandas": frame,
        "Arrow": pa.table(frame),
        "Polars' Enum": enums,
        "Polars' Categorical": pl.from_pandas(frame),
    }
    for label, source in sources.items():
        ours = timed(partial(gpubn.Dataset, source))[0]
        show(label, duration(ours), f"{duration(codes)} (NumPy codes)", f"{ours / codes:.2f}")


def blanks(options: Any) -> None:
    def cell(network: str, seconds: float, dag: Any) -> str:
        distance = gpubn.graph.shd(gpubn.graph.cpdag(dag), gpubn.graph.cpdag(gpubn.load(network).dag))
        return f"{duration(seconds)} ({distance})"

    heading("Data", "`learn`", "Beside", "Ratio")
    gpubn.learn(blanked(sample("alarm", 20_000), 0.05), **ONE_CORE)  # which loads the kernels
    for seed in range(options.seeds):
        seconds, result = once(
            partial(gpubn.learn, frame := blanked(sample("child", 10_000, seed), 0.2, seed), **ONE_CORE)
        )
        theirs = "not run", ""
        if options.rscript and not seed and (words := run_r(options.rscript, STRUCTURAL_EM, frame)):
            edges = list(zip(words[1::2], words[2::2], strict=True))
            theirs = (
                f"R bnlearn: {cell('child', float(words[0]), edges)}",
                f"{float(words[0]) / seconds:.0f} times as fast",
            )
        show(f"child, 10,000 rows, a fifth blank, sample {seed + 1}", cell("child", seconds, result), *theirs)
    frame = sample("alarm", 1_000_000)
    whole, holed = (once(partial(gpubn.learn, rows, **ONE_CORE)) for rows in (frame, blanked(frame, 0.05)))
    show(
        "alarm, 1 M rows, a twentieth blank",
        cell("alarm", *holed),
        f"Whole rows: {cell('alarm', *whole)}",
        f"{holed[0] / whole[0]:.1f} times as long",
    )


if __name__ == "__main__":
    arguments, chosen = options_for(__doc__, (reading, blanks))
    for suite in chosen:
        suite(arguments)
