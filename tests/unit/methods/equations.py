"""The update rules in plain float64 NumPy, as the oracle for the kernels."""

import numpy as np
from scipy.special import kl_div


def welsh_powell_order(adjacency):
    """Give the regions colour by colour."""
    left = sorted(range(len(adjacency)), key=lambda i: -np.count_nonzero(adjacency[i]))
    order = []
    while left:
        colored = []
        for i in left:
            if not adjacency[i, colored].any():
                colored.append(i)
        order += colored
        left = [i for i in left if i not in colored]
    return order


def adjacency_of(edges, count):
    adjacency = np.zeros((count, count))
    for a, b, *weight in edges:
        adjacency[a, b] = adjacency[b, a] = weight[0] if weight else 1
    return adjacency


def distance(y, fit, loss):
    return np.nansum(kl_div(y, fit) if loss == "kl" else (y - fit) ** 2)


def classic_turn(i, data, H, U, adjacency, alpha, loss, graph_loss):
    seen, y, h, u = ~np.isnan(data[i]), np.nan_to_num(data[i]), H[i], U[i]

    def halves():
        fit = h @ u
        return (y / np.maximum(fit, 1e-300), seen) if loss == "kl" else (y, seen * fit)

    up, down = (half @ u.T for half in halves())
    for j in np.flatnonzero(adjacency[i]):
        share = alpha * adjacency[i, j] / adjacency[i].sum()
        if graph_loss == "kl":
            up += share * (np.log(H[j] + 1) + (H[j] + 1) / (h + 1))
            down += share * (np.log(h + 1) + 1)
        else:
            up, down = up + share * H[j], down + share * h
    h *= up / np.maximum(down, 1e-300)
    up, down = (h.T @ half for half in halves())
    u *= up / np.maximum(down, 1e-300)


def classic_objective(data, H, U, adjacency, alpha, loss, graph_loss):
    """Equation 8, or 10 for the KL graph loss."""
    total = sum(distance(y, h @ u, loss) for y, h, u in zip(data, H, U, strict=True))
    for i, j in zip(*np.nonzero(adjacency), strict=True):
        gap = distance(H[i] + 1, H[j] + 1, graph_loss) / (1 if graph_loss == "kl" else 2)
        total += alpha * adjacency[i, j] / adjacency[i].sum() * gap
    return total


def regional_half_step(y, mine, scales, other, neighbors, strength, c, loss):
    """Update `mine` and `scales` in place. `neighbors` pairs edge weights with their factors."""
    if loss == "kl":
        shares = mine * ((y / ((mine * scales) @ other.T)) @ other) * scales
        pull = sum(weight * np.sqrt(theirs) for weight, theirs in neighbors)
        scales[:] = shares.sum(axis=0)
        mine[:] = c * shares + strength * np.sqrt(mine) * pull
        mine /= mine.sum(axis=0)
        return
    products, gram = y @ other, other.T @ other
    for k in range(len(scales)):
        r = products[:, k] - (mine * scales) @ gram[k] + mine[:, k] * scales[k] * gram[k, k]
        pull = sum(weight * theirs[:, k] for weight, theirs in neighbors)
        best = np.maximum(0, c * scales[k] * r + strength * pull)
        mine[:, k] = best / np.linalg.norm(best)
        scales[k] = max(0, r @ mine[:, k])


def mixed_step(X, Y, V, A, B, alpha):
    """Update A and B in place, and give c."""
    c = Y.sum(axis=1) / (V.T @ A @ B.T).sum(axis=1)

    def ratios():
        return X / (A @ B.T), Y / (c[:, None] * (V.T @ A @ B.T))

    P, Q = ratios()
    A *= (P @ B + alpha * (V * c) @ Q @ B) / (B.sum(axis=0) * (1 + alpha * V @ c)[:, None])
    P, Q = ratios()
    G = (V * c).T @ A
    B *= (P.T @ A + alpha * Q.T @ G) / (A.sum(axis=0) + alpha * G.sum(axis=0))
    return c


def half_step(y, mine, other, loss):
    """Update `mine` in place, for y ~ mine @ other.T: by HALS, or multiplicatively for KL."""
    if loss == "kl":
        mine *= (y / np.maximum(mine @ other.T, 1e-300)) @ other / other.sum(axis=0)
        return
    for k in range(mine.shape[1]):
        if other[:, k].any():
            change = (y - mine @ other.T) @ other[:, k] / (other[:, k] @ other[:, k])
            mine[:, k] = np.maximum(mine[:, k] + change, 0)


def gnmf_step(Y, H, U, W, alpha):
    """Update H and U in place, and give the penalty."""
    D = np.diag(W.sum(axis=1))
    H *= Y @ U.T / (H @ U @ U.T + alpha * np.diag(U @ (D - W) @ U.T) * H)
    a = alpha * (H**2).sum(axis=0)[:, None]
    U *= (H.T @ Y + a * U @ (W + D)) / (H.T @ H @ U + 2 * a * U @ D)
    return a[:, 0] @ np.diag(U @ (D - W) @ U.T)


def khatri_rao(first, second):
    return np.einsum("ik,jk->ijk", first, second).reshape(-1, first.shape[1])


def ntf_step(tensor, regions, rows, columns, loss):
    """Update the factors of a regions x rows x columns tensor in place."""
    factors = regions, rows, columns
    for axis in (1, *(0, 2) * (1 if loss == "kl" else 3)):
        unfolded = np.moveaxis(tensor, axis, 0).reshape(tensor.shape[axis], -1)
        others = khatri_rao(*factors[:axis], *factors[axis + 1 :])
        half_step(unfolded, factors[axis], others, loss)


def nmmf_step(X, Y, V, A, B, alpha, beta):
    """Update A and B in place. Give W and U, which start with ten steps of their own."""
    W, U = np.ones((len(Y), A.shape[1])), np.ones((V.shape[1], A.shape[1]))

    def update_sides():
        half_step(Y, W, B, "kl")
        half_step(V.T, U, A, "kl")

    for _ in range(10):
        update_sides()
    A *= (X / (A @ B.T) @ B + beta * V / (A @ U.T) @ U) / (B.sum(axis=0) + beta * U.sum(axis=0))
    P, Q = X / np.maximum(A @ B.T, 1e-300), Y / (W @ B.T)
    B *= (P.T @ A + alpha * Q.T @ W) / (A.sum(axis=0) + alpha * W.sum(axis=0))
    update_sides()
    return W, U
