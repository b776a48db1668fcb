"""The Muon optimizer (Keller Jordan and others, 2024), in float32.

`torch.optim.Muon` always multiplies in bfloat16. On a CPU that emulates bfloat16, it takes about
as long as the rest of the training step.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_WEIGHT_DECAY = 0.01
# Each iteration maps every singular value s to a s + b s³ + c s⁵, with these published a, b and c.
_COEFFICIENTS = 3.4445, -4.7750, 2.0315
_ITERATIONS = 5


class Muon(torch.optim.Optimizer):
    """Gradient descent with Nesterov momentum, which orthogonalizes each matrix's update."""

    def __init__(self, matrices: Iterable[Tensor], learning_rate: float) -> None:
        super().__init__(matrices, {"lr": learning_rate})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in group["params"]:
            state = self.state[matrix]
            if not state:
                state["momentum_buffer"] = torch.zeros_like(matrix)
            momentum = state["momentum_buffer"].lerp_(matrix.grad, 1 - _MOMENTUM)
            update = _orthogonalize(matrix.grad.lerp(momentum, _MOMENTUM))
            row_count, column_count = matrix.shape
            # This gives the entries of a tall matrix steps as large as those of a square one.
            scale = max(1, row_count / column_count) ** 0.5
            matrix.mul_(1 - group["lr"] * _WEIGHT_DECAY).sub_(update, alpha=group["lr"] * scale)


def _orthogonalize(matrix: Tensor) -> Tensor:
    """Bring the singular values near 1 and keep the singular vectors, by Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:  # A wide matrix has the smaller Gram matrix.
        return _orthogonalize(matrix.T).T
    a, b, c = _COEFFICIENTS
    matrix = matrix / torch.linalg.matrix_norm(matrix).clamp(min=1e-7)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        polynomial = gram.addmm(gram, gram, beta=b, alpha=c)
        matrix = matrix.addmm(polynomial, matrix, beta=a)
    return matrix
