"""A local level, by forward filtering and backward sampling (Carter and Kohn 1994)."""

import numpy as np
import pymc as pm

DATA = {"y": np.array([1.1, 0.4, 1.9, 2.6, 2.0, 3.3, 2.4, 3.8])}
FIRST_MEAN, FIRST_SD, STEP, NOISE = 0.6, 1.8, (3.0, 1.4), (2.5, 2.2)
SLIPS = {"filtered variance going back": "level", "no step in the forecast": "level", "T steps": "step"}


def model():
    with pm.Model() as built:
        step, noise = pm.InverseGamma("step", *STEP), pm.InverseGamma("noise", *NOISE)
        first = pm.Normal.dist(FIRST_MEAN, FIRST_SD)
        level = pm.GaussianRandomWalk("level", 0, pm.math.sqrt(step), init_dist=first, steps=7)
        pm.Normal("y", level, pm.math.sqrt(noise), observed=DATA["y"])
    return built


def conditionals(stats, slip, y):
    size = len(y)

    def level(step, noise):
        means, variances = np.empty(size), np.empty(size)
        mean, variance = FIRST_MEAN, FIRST_SD**2
        for t in range(size):
            gain = variance / (variance + noise)
            means[t], variances[t] = mean + gain * (y[t] - mean), gain * noise
            mean, variance = means[t], variances[t] + (0 if slip == "no step in the forecast" else step)
        # Going back, each level is linear in the next, plus fresh noise: ``means + root @ standard Normals``.
        root = np.diag(np.sqrt(variances))
        for t in reversed(range(size - 1)):
            pull = variances[t] / (variances[t] + step)
            means[t] += pull * (means[t + 1] - means[t])
            if slip != "filtered variance going back":
                root[t, t] = np.sqrt(pull * step)
            root[t] += pull * root[t + 1]
        return stats.multivariate_normal(means, root @ root.T)

    def step(level):
        steps = size if slip == "T steps" else size - 1
        return stats.invgamma(STEP[0] + steps / 2, scale=STEP[1] + np.sum(np.diff(level) ** 2) / 2)

    def noise(level):
        return stats.invgamma(NOISE[0] + size / 2, scale=NOISE[1] + np.sum((y - level) ** 2) / 2)

    return {"level": level, "step": step, "noise": noise}
