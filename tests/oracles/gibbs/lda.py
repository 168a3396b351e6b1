"""Latent Dirichlet allocation, with both sets of shares integrated out (Griffiths and Steyvers 2004)."""

import numpy as np
import pymc as pm

DOCUMENT = np.repeat(np.arange(3), 4)
DATA = {"word": np.array([0, 1, 0, 2, 3, 4, 3, 3, 1, 2, 4, 0])}
TOPICS, WORDS, ALPHA, ETA = 2, 5, 0.7, 0.4
COLLAPSE = ("theta", "phi")
SLIPS = {"own token counted": "z", "eta for words times eta": "z", "priors swapped": "z"}


def model():
    with pm.Model() as built:
        theta = pm.Dirichlet("theta", np.full((3, TOPICS), ALPHA))
        phi = pm.Dirichlet("phi", np.full((TOPICS, WORDS), ETA))
        z = pm.Categorical("z", theta[DOCUMENT])
        pm.Categorical("word", phi[z], observed=DATA["word"])
    return built


def conditionals(stats, slip, word):
    def z(z, index):
        alpha, eta = (ETA, ALPHA) if slip == "priors swapped" else (ALPHA, ETA)
        others = (np.arange(len(z)) != index) | (slip == "own token counted")
        in_document = np.bincount(z[others & (DOCUMENT[index] == DOCUMENT)], minlength=TOPICS)
        of_word = np.bincount(z[others & (word == word[index])], minlength=TOPICS)
        in_all = np.bincount(z[others], minlength=TOPICS)
        total = eta if slip == "eta for words times eta" else WORDS * eta
        shares = (in_document + alpha) * (of_word + eta) / (in_all + total)
        return stats.rv_discrete(values=(np.arange(TOPICS), shares / shares.sum()))

    def theta(z):
        return [stats.dirichlet(ALPHA + np.bincount(row, minlength=TOPICS)) for row in z.reshape(3, -1)]

    def phi(z):
        return [stats.dirichlet(ETA + np.bincount(word[z == k], minlength=WORDS)) for k in range(TOPICS)]

    return {"z": z, "theta": theta, "phi": phi}
