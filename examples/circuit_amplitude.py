"""Amplitudes of a random quantum circuit: one plan, called for several bitstrings."""

from typing import Any

import numpy as np

import einloom

QUBITS, LAYERS = 8, 6
BASIS = np.eye(2, dtype=complex)

rng = np.random.default_rng(0)
gates = [
    (qubit, np.linalg.qr(rng.standard_normal((4, 4)) + 1j * rng.standard_normal((4, 4))).Q)
    for layer in range(LAYERS)
    for qubit in range(layer % 2, QUBITS - 1, 2)
]

# Each stretch of wire has a label. A gate ends two stretches and begins two.
wires = list(range(QUBITS))
network: list[Any] = []
for wire in wires:
    network += [BASIS[0], [wire]]
for qubit, gate in gates:
    after = [max(wires) + 1, max(wires) + 2]
    network += [gate.reshape(2, 2, 2, 2), after + wires[qubit : qubit + 2]]
    wires[qubit : qubit + 2] = after
constants = list(range(len(network) // 2))
for wire in wires:
    network += [(2,), [wire]]  # Only a shape, since each call brings the measured bits.
amplitude = einloom.plan(*network, [], constants=constants)

# The check follows the whole state, which takes memory exponential in the qubits.
state = np.eye(2**QUBITS, dtype=complex)[0]
for qubit, gate in gates:
    state = (gate @ state.reshape(2**qubit, 4, -1)).ravel()

for bits in ("00000000", "10110001", "11111111"):
    found = amplitude(*(BASIS[int(bit)] for bit in bits))
    np.testing.assert_allclose(found, state[int(bits, 2)], atol=1e-12)
    print(f"<{bits}|U|0> = {found:.6f}, as in the state vector")
