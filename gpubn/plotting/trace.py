"""The two ends of a search closing."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes


def plot_trace(trace: Sequence[tuple[float, float, float | None]], ax: Axes | None) -> Axes:
    """Both ends are drawn against the final score, on a scale that is logarithmic past one nat."""
    ax = ax or plt.subplots(layout="constrained")[1]
    seconds, score, bound = np.array(trace, float).T
    if not np.isnan(bound).all():
        ax.step(seconds, bound - score[-1], where="post", label="Proven bound", color="C1")
        ax.fill_between(seconds, score - score[-1], bound - score[-1], step="post", color="C1", alpha=0.12, linewidth=0)
    ax.step(seconds, score - score[-1], where="post", label="Best graph", color="C0", marker="o", markevery=[-1])
    ax.set_yscale("symlog", linthresh=1)
    ax.set(xlabel="Seconds", ylabel=f"Nats from the final score, {score[-1]:,.2f}")
    ax.legend()
    return ax
