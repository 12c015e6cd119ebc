"""Whole runs of programs that spend much of their time in contractions.

A program is a function of a contender's name. It imports its package, hands the contractions to
that contender, and returns the run, which gives energies. Only the run is timed. The contender
"default" is the package's own way, and einloom is already imported if it is the contender.
"""

from collections.abc import Callable

Run = Callable[[], list[float]]
