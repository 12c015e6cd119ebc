"""Seeded texts, pictures and sounds that are like the real ones on which models were trained."""

from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

from benchmark.operands import Array

STORY = """\
The ferry left at 6:40, ten minutes late, and Marta stood at the rail with her coffee going cold.
She hadn't been back to the island since 1998. "You'll find it smaller," her brother had written,
"and the bakery is a bank now." Gulls followed the boat as far as the lighthouse and then gave up.
A boy in a yellow coat asked his father whether fish ever sleep, and the father, who was counting
change, said that they probably did. By eight the fog had lifted. She could see the church, the
three cranes of the shipyard, and the long roof of the school where she had learned to read. What
would she say to the lawyer? The house was worth perhaps 210,000 euros, the roof leaked, and nobody
had pruned the pear trees for years. She decided to walk up from the harbour, and to decide later.
"""
LICENCE = Path(__file__).parents[2] / "LICENSE"


def manual(part: int) -> str:
    """Some thousands of words of Python's reference manual. Parts 0 to 3 have none in common."""
    return " ".join(topics[("specialnames", "compound", "types", "formatstrings")[part]].split())


def prose() -> str:
    """Text of other kinds than the manual: a story, and then a licence."""
    return " ".join((STORY + LICENCE.read_text()).split())


def picture(seed: int, side: int) -> Array:
    """Red, green and blue from 0 to 1, by the dead leaves model.

    Shaded discs of all sizes that hide each other have the edges and the spectrum of a photograph.
    """
    rng = np.random.default_rng(seed)
    rows, columns = np.mgrid[:side, :side] / side
    image = np.full((3, side, side), 0.5)
    palette = rng.uniform(0.1, 0.9, (8, 1)) + rng.normal(0, 0.12, (8, 3))
    for radius in np.sort(0.012 / np.sqrt(rng.uniform(0.0005, 1, 600)))[::-1]:
        down, across = rows - rng.random(), columns - rng.random()
        inside = down**2 + (across * rng.uniform(0.5, 2)) ** 2 < radius**2
        shade = 1 + rng.normal(0, 0.2) * down[inside] / radius
        image[:, inside] = (rng.choice(palette) + rng.normal(0, 0.05, 3))[:, None] * shade
    image += rng.normal(0, 0.015, image.shape)
    return image.clip(0, 1)


def _recorded(rng: np.random.Generator, sound: Array) -> Array:
    loud = sound * rng.uniform(0.3, 0.9) / np.abs(sound).max()
    return np.asarray(loud + rng.normal(0, 0.002, sound.shape), np.float32)


def speech(seed: int, length: int, rate: int) -> Array:
    """Syllables and pauses: a hiss, and then a gliding pitch whose overtones have formants."""
    rng = np.random.default_rng(seed)
    voice, parts = rng.uniform(100, 220), []
    for _ in range(4 * length // rate + 1):
        count = int(rate * rng.uniform(0.2, 0.35))
        pitch = voice * np.linspace(rng.uniform(0.85, 1.2), rng.uniform(0.85, 1.2), count)
        overtones = np.arange(1, 25)[:, None]
        formants = rng.uniform([300, 900, 2300], [800, 2200, 3200])[:, None, None]
        gains = (1 / (1 + ((overtones * pitch - formants) / 90) ** 2)).sum(0) / overtones
        vowel = (gains * np.sin(2 * np.pi * overtones * np.cumsum(pitch) / rate)).sum(0)
        hiss = np.diff(rng.normal(0, 0.02 * rng.random(), rate // 20 + 1))
        parts += [hiss, vowel * np.hanning(count), np.zeros(rate // 3 * (rng.random() < 0.2))]
    return _recorded(rng, np.concatenate(parts)[:length])


def music(seed: int, length: int, rate: int) -> Array:
    """Plucked notes that overlap, about five a second."""
    rng = np.random.default_rng(seed)
    sound = np.zeros(length)
    for start in rng.integers(length, size=5 * length // rate + 1):
        time = np.arange(length - start) / rate
        pitch = 440 * 2 ** (rng.integers(-24, 13) / 12)
        overtones = np.arange(1, 9)[:, None]
        fading = np.exp(-time * overtones * rng.uniform(1, 3)) / overtones
        note = (fading * np.sin(2 * np.pi * pitch * overtones * time)).sum(0)
        sound[start:] += rng.uniform(0.3, 1) * np.minimum(time / 0.005, 1) * note
    return _recorded(rng, sound)
