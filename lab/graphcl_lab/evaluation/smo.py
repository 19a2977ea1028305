"""Sequential minimal optimization of a binary SVM over increasing costs, with libsvm's steps and stopping rule.

libsvm cannot warm-start from the previous cost, and its inner loops are not vectorized. The variables are β = yα, with
`gradient` = y − Kβ. β is optimal once no variable that can increase has a larger gradient than one that can decrease.
"""

import numpy as np

from graphcl_core.data import compile_kernel

TOLERANCE = 1e-3  # as in libsvm
MAX_ITERATIONS = 500
INDEX_MASK = 2**16 - 1
GRADIENT_OFFSET = 2.0**16  # makes gradients positive


def compute_margins(train_kernel: np.ndarray, test_kernel: np.ndarray, y: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Return decision values [costs, test rows]. `train_kernel` is float32, and `y` is ±1."""
    beta, gradient = np.zeros(len(y)), y.astype(float)
    betas, intercepts = [], []
    for cost, ratio in zip(costs, costs / np.r_[costs[0], costs[:-1]], strict=True):
        low, high = np.minimum(y, 0) * cost, np.maximum(y, 0) * cost
        beta = np.where(np.abs(beta) * ratio > cost * (1 - 1e-9), y * cost, beta * ratio)
        gradient = y - (y - gradient) * ratio
        for _ in range(MAX_ITERATIONS):
            if (upper := gradient[beta < high].max()) - (lower := gradient[beta > low].min()) <= TOLERANCE:
                break
            # Shrinking: skip the variables at a bound that are in no violating pair.
            active = np.flatnonzero(((beta < high) & (gradient > lower)) | ((beta > low) & (gradient < upper)))
            _optimize_pairs(train_kernel, active, beta, gradient, low, high, max((upper - lower) / 4, 0.9 * TOLERANCE))
        else:
            return np.zeros((len(costs), len(test_kernel)))  # not converged; zero margins make the caller use libsvm
        free = (low < beta) & (beta < high)
        betas.append(beta.copy())
        intercepts.append([gradient[free].mean() if free.any() else (upper + lower) / 2])
    return np.array(betas) @ test_kernel.T.astype(float) + intercepts


@compile_kernel
def _argmax(scores: np.ndarray) -> int:
    """Requires a positive maximum. Positive floats sort as their bit patterns do, and an integer loop vectorizes."""
    bits, best = scores.view(np.int64), 0
    for index in range(len(bits)):
        best = max(best, (bits[index] & ~INDEX_MASK) | index)
    return best & INDEX_MASK


@compile_kernel
def _optimize_pairs(
    kernel: np.ndarray,
    active: np.ndarray,
    all_beta: np.ndarray,
    all_gradient: np.ndarray,
    all_low: np.ndarray,
    all_high: np.ndarray,
    tolerance: float,
) -> None:
    """Update pairs of `active` variables, selected as in Fan et al. 2005, until no violation exceeds `tolerance`."""
    beta, gradient, low, high = all_beta[active], all_gradient[active], all_low[active], all_high[active]
    count = len(active)
    cache, is_cached, scores = np.empty((count, count), np.float32), np.zeros(count, np.bool_), np.empty(count)
    for _ in range(100 * count):
        for k in range(count):
            scores[k] = (gradient[k] + GRADIENT_OFFSET) * (beta[k] < high[k])
        i = _argmax(scores)
        row_i, upper, is_violated = _get_row(kernel, active, cache, is_cached, i), gradient[i], False
        for k in range(count):
            violation = (upper - gradient[k]) * (beta[k] > low[k])
            scores[k] = np.float32(violation * abs(violation)) / max(np.float32(1) - row_i[k], np.float32(1e-12))
            is_violated |= violation > tolerance
        if not is_violated or beta[i] >= high[i]:
            break
        j = _argmax(scores)
        row_j, curvature = _get_row(kernel, active, cache, is_cached, j), 2 - 2 * np.float64(row_i[j])
        step = min((upper - gradient[j]) / max(curvature, 1e-12), high[i] - beta[i], beta[j] - low[j])
        beta[i] = high[i] if step == high[i] - beta[i] else beta[i] + step
        beta[j] = low[j] if step == beta[j] - low[j] else beta[j] - step
        for k in range(count):
            gradient[k] -= step * (np.float64(row_i[k]) - row_j[k])
    for index, variable in enumerate(active):
        change = beta[index] - all_beta[variable]
        if change != 0:
            all_beta[variable], full_row = beta[index], kernel[variable]
            for k in range(len(all_gradient)):
                all_gradient[k] -= change * full_row[k]


@compile_kernel
def _get_row(kernel: np.ndarray, active: np.ndarray, cache: np.ndarray, is_cached: np.ndarray, i: int) -> np.ndarray:
    if len(active) == len(kernel):
        return kernel[i]
    row, full_row = cache[i], kernel[active[i]]
    if not is_cached[i]:
        is_cached[i] = True
        for k in range(len(active)):
            row[k] = full_row[active[k]]
    return row
