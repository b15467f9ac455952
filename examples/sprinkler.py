"""Plot how the fitted tables of the sprinkler network near the true ones as the rows grow.

python examples/sprinkler.py [PICTURE]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import gpubn

truth, sizes = gpubn.load("sprinkler"), [10**power for power in range(1, 7)]
figure, ax = plt.subplots(layout="constrained")
for label, prior in {"Maximum likelihood": None, "K2 prior": "k2"}.items():
    errors = []
    for rows in sizes:
        models = [gpubn.fit(truth.dag, truth.sample(rows, seed=seed), prior=prior) for seed in range(5)]
        errors.append(
            np.mean(
                [
                    max((model.cpd(name) - truth.cpd(name)).abs().max(axis=None) for name in truth.names)
                    for model in models
                ]
            )
        )
    print(f"{label}: the largest error falls from {errors[0]:.3f} to {errors[-1]:.3f}")
    ax.loglog(sizes, errors, "o-", label=label)
ax.set(xlabel="Rows", ylabel="Largest error in any probability")
ax.legend()
figure.savefig(sys.argv[1]) if len(sys.argv) > 1 else plt.show()
