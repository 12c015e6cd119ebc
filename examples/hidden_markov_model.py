"""The likeliest states of a hidden Markov model, and each state's probability, as gradients.

A casino now and then swaps a fair die for a loaded one. From the throws alone, when was it loaded?
"""

import numpy as np
from numpy.typing import NDArray

import einloom

THROWS = 2000  # Their probability is far below the least float64.
START = np.array([0.5, 0.5])
SWAPS = np.array([[0.97, 0.03], [0.05, 0.95]])
FACES = np.array([[1 / 6] * 6, [0.1] * 5 + [0.5]])

Array = NDArray[np.float64]


def play(rng: np.random.Generator) -> tuple[list[int], list[int]]:
    dice = [int(rng.choice(2, p=START))]
    while len(dice) < THROWS:
        dice.append(int(rng.choice(2, p=SWAPS[dice[-1]])))
    return dice, [int(rng.choice(6, p=FACES[die])) for die in dice]


def infer(throws: list[int], semiring: str) -> tuple[float, Array]:
    """Label t is the die of throw t. The gradients are those of the throws' own tables."""
    terms: list[object] = []
    for t, face in enumerate(throws):
        terms += [np.log(FACES[:, face]), [t]]
    for t in range(1, len(throws)):
        terms += [np.log(SWAPS), [t - 1, t]]
    value, gradients = einloom.value_and_grad(
        *terms, np.log(START), [0], [], wrt=range(len(throws)), semiring=semiring
    )
    return float(value), np.array(gradients)


def by_hand(throws: list[int]) -> tuple[float, Array]:
    """Viterbi's best score, and the probabilities by the forward and backward sweeps."""
    seen = FACES.T[throws]
    best, ahead, behind = np.log(START * seen[0]), [START * seen[0]], [np.ones(2)]
    for now, later in zip(seen[1:], seen[:0:-1], strict=True):
        best = (best[:, None] + np.log(SWAPS)).max(0) + np.log(now)
        ahead.append(ahead[-1] / ahead[-1].sum() @ SWAPS * now)
        behind.append(SWAPS @ (later * behind[-1] / behind[-1].sum()))
    both = np.array(ahead) * behind[::-1]
    return float(best.max()), both / both.sum(1, keepdims=True)


def main() -> None:
    dice, throws = play(np.random.default_rng(0))
    likelihood, marginals = infer(throws, "log")
    best, marks = infer(throws, "max-plus")
    path = marks.argmax(1)

    wanted_best, wanted_marginals = by_hand(throws)
    steps = np.log([START[path[0]], *SWAPS[path[:-1], path[1:]], *FACES[path, throws]])
    np.testing.assert_allclose([best, steps.sum()], wanted_best)
    np.testing.assert_allclose(marginals, wanted_marginals, atol=1e-9)
    print(f"log-likelihood of the throws: {likelihood:.1f}")
    print(f"the likeliest path has {np.mean(path == dice):.0%} of the dice right")
    print(f"the marginals have {np.mean(marginals.argmax(1) == dice):.0%} right")


if __name__ == "__main__":
    main()
