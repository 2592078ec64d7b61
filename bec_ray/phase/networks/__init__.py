"""Networks that predict what a density says about the flow, and the colouring that signs it.

The flow is handled as phase steps between neighbouring pixels, shape (2, rows, columns): entry
[0, y, x] is φ(x + 1, y) − φ(x, y) and [1, y, x] is φ(x, y + 1) − φ(x, y), each within ±π.
"""
