"""The arithmetic of an LSTM cell, for 16 units of one text at a time.

tanh and the sigmoid are computed as ratios of polynomials. Division is the slowest operation here,
so two ratios that are multiplied together share one: a cell takes three divisions instead of five.
"""

from ...runtime.jit import jit_inline
from . import simd
from .layout import BLOCK_SIZE, TABLE_SCALE
from .simd import LANES, Pointer, Vector

_INPUT, _FORGET, _CANDIDATE, _OUTPUT = range(0, BLOCK_SIZE, LANES)  # Offsets within a block.

# With t = x² + _SHIFT, tanh(x) is x (P0 + P1 t + P2 t²) / (Q0 + t²) to within 0.00005, once x is
# clipped to ±_TANH_LIMIT. This minimax fit always stays inside (-1, 1).
_SHIFT, _Q0 = 17.1888535, -216.337222
_P0, _P1, _P2 = -43.9259051, 6.26686844, 0.051818295
_TANH_LIMIT = 5.0

Ratio = tuple[Vector, Vector]  # A numerator and a denominator.


@jit_inline
def compute_cell(
    sums: Pointer, scales: Pointer, inputs: Pointer, block: int, cell: Vector
) -> Vector:
    """`sums` is a text's recurrent product and `inputs` its row of the table.

    `block` is the first column of these units.
    """
    input_gate = _compute_double_sigmoid(_load_gate(sums, scales, inputs, block + _INPUT))
    forget_gate = _compute_sigmoid(_load_gate(sums, scales, inputs, block + _FORGET))
    candidate = _compute_half_tanh(
        _load_gate(sums, scales, inputs, block + _CANDIDATE), TABLE_SCALE
    )
    return simd.fma(forget_gate, cell, _multiply_ratios(input_gate, candidate))


@jit_inline
def compute_hidden(
    sums: Pointer, scales: Pointer, inputs: Pointer, block: int, cell: Vector
) -> Vector:
    """`cell` is the result of `compute_cell` for the same arguments."""
    output_gate = _compute_double_sigmoid(_load_gate(sums, scales, inputs, block + _OUTPUT))
    return _multiply_ratios(output_gate, _compute_half_tanh(cell, 1))


@jit_inline
def _load_gate(sums: Pointer, scales: Pointer, inputs: Pointer, column: int) -> Vector:
    """Return one gate's preactivation `U·h + W·x + b`, at TABLE_SCALE."""
    return simd.fma(simd.load(sums, column), simd.load(scales, column), simd.load(inputs, column))


@jit_inline
def _multiply_ratios(first: Ratio, second: Ratio) -> Vector:
    return (first[0] * second[0]) / (first[1] * second[1])


@jit_inline
def _compute_sigmoid(preactivation: Vector) -> Vector:
    """(1 + tanh(x / 2)) / 2. The halving of x is already in the weights."""
    x, p, q = _evaluate_polynomials(preactivation, TABLE_SCALE, 0.5)
    return simd.fma(x, p / q, 0.5)


@jit_inline
def _compute_double_sigmoid(preactivation: Vector) -> Ratio:
    """The result is always multiplied by a halved tanh, where the halving costs nothing."""
    x, p, q = _evaluate_polynomials(preactivation, TABLE_SCALE, 1.0)
    return simd.fma(x, p, q), q


@jit_inline
def _compute_half_tanh(preactivation: Vector, scale: float) -> Ratio:
    x, p, q = _evaluate_polynomials(preactivation, scale, 0.5)
    return x * p, q


@jit_inline
def _evaluate_polynomials(
    preactivation: Vector, scale: float, factor: float
) -> tuple[Vector, Vector, Vector]:
    """Return `x`, `p` and `q` such that `x * p / q` is `factor` times tanh(preactivation / scale).

    `scale` and `factor` are constants, so LLVM folds them into the coefficients.
    """
    x = simd.clip_magnitude(preactivation, _TANH_LIMIT * scale)
    scale_squared = scale * scale
    gain = factor / scale
    p0 = _P0 * gain * scale_squared * scale_squared
    p1 = _P1 * gain * scale_squared
    t = simd.fma(x, x, _SHIFT * scale_squared)
    q = simd.fma(t, t, _Q0 * scale_squared * scale_squared)
    return x, simd.fma(simd.fma(t, _P2 * gain, p1), t, p0), q
