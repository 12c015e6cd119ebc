"""Networks to slice, and a Dask cluster to run them on."""

import logging
import os
from contextlib import contextmanager
from unittest import mock

import numpy as np
import opt_einsum


def lattice(side, bond, open_legs=0):
    """Subscripts and operands of a square grid, whose first tensors have a leg in the output."""
    terms = [""] * side**2
    edges = [(i, i + 1) for i in range(side**2) if (i + 1) % side]
    edges += [(i, i + side) for i in range(side**2 - side)]
    for number, ends in enumerate(edges + [(i,) for i in range(open_legs)]):
        for end in ends:
            terms[end] += opt_einsum.get_symbol(number)
    output = "".join(term[-1] for term in terms[:open_legs])
    rng = np.random.default_rng(0)
    return f"{','.join(terms)}->{output}", [rng.uniform(-0.5, 1, [bond] * len(t)) for t in terms]


def ring(length, scale):
    """The arguments of a trace of 2x2 matrices, and the logarithm of its value to base 2."""
    matrices = np.random.default_rng(0).uniform(0.5, 1, (length, 2, 2))
    logarithm = np.log2(np.trace(np.linalg.multi_dot(matrices))) + length * np.log2(scale)
    terms = (
        opt_einsum.get_symbol(i) + opt_einsum.get_symbol((i + 1) % length) for i in range(length)
    )
    return ",".join(terms) + "->", list(matrices * scale), logarithm


@contextmanager
def local_cluster(workers, folder):
    """A client of so many processes. The environment is put back, since Dask changes it."""
    from distributed import Client, LocalCluster

    with (
        mock.patch.dict(os.environ, EINLOOM_STORE=str(folder / "store.db")),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # It has routes even so.
            local_directory=folder,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
