"""A linear-chain conditional random field. A row is a whole sentence."""

import fastsgd
import numpy as np
import scipy.sparse as sp


class ChainCRF:
    """The parameters have a column for each tag, and a row for each feature, then one for each previous tag."""

    def __init__(self, features: sp.csr_array, tags: np.ndarray, starts: np.ndarray) -> None:
        """`features` and `tags` have a row for each token. Sentence i is tokens starts[i]:starts[i + 1]."""
        self.features, self.tags, self.starts = features, tags, starts
        self.sentence_count, self.tag_count = len(starts) - 1, int(tags.max()) + 1
        self.shape = (features.shape[1] + self.tag_count, self.tag_count)

    def __call__(self, x: np.ndarray, rows: np.ndarray) -> tuple[float, np.ndarray]:
        # With the longest sentence first, those that reach each position are the first few.
        lengths = self.starts[rows + 1] - self.starts[rows]
        rows = rows[np.argsort(-lengths)]
        counts = (lengths > np.arange(lengths.max())[:, None]).sum(axis=1)
        tokens = np.concatenate([self.starts[rows[:count]] + t for t, count in enumerate(counts)])
        features, tags, boundaries = self.features[tokens], self.tags[tokens], np.append(0, counts.cumsum())
        position_pairs = [
            (slice(boundaries[t - 1], boundaries[t - 1] + counts[t]), slice(*boundaries[t : t + 2]))
            for t in range(1, len(counts))
        ]
        scores, transitions = features @ x[: -self.tag_count], x[-self.tag_count :]
        scores -= scores.max(axis=1, keepdims=True)
        loss = -scores[np.arange(len(tags)), tags].sum()

        # The forward and backward recursions, with each position scaled to sum to 1.
        exp_emissions, exp_transitions = np.exp(scores), np.exp(transitions - transitions.max())
        forward, backward = exp_emissions.copy(), np.ones_like(exp_emissions)
        normalizers = exp_emissions.sum(axis=1, keepdims=True)
        forward[: counts[0]] /= normalizers[: counts[0]]
        for previous, current in position_pairs:
            forward[current] *= forward[previous] @ exp_transitions
            normalizers[current] = forward[current].sum(axis=1, keepdims=True)
            forward[current] /= normalizers[current]
        transition_gradient = np.zeros_like(transitions)
        for previous, current in reversed(position_pairs):
            weighted_backward = exp_emissions[current] * backward[current] / normalizers[current]
            backward[previous] = weighted_backward @ exp_transitions.T
            transition_gradient += exp_transitions * (forward[previous].T @ weighted_backward)
            np.subtract.at(transition_gradient, (tags[previous], tags[current]), 1)
            loss -= (transitions[tags[previous], tags[current]] - transitions.max()).sum()

        residuals = forward * backward
        residuals[np.arange(len(tags)), tags] -= 1
        gradient = np.vstack([features.T @ residuals, transition_gradient]) / len(rows)
        alpha = 1 / self.sentence_count
        return (loss + np.log(normalizers).sum()) / len(rows) + alpha / 2 * np.vdot(x, x), gradient + alpha * x


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    starts = np.append(0, rng.integers(3, 15, 2000).cumsum())
    tags = (rng.random(starts[-1]) < 0.3).cumsum() % 4  # a tag mostly repeats
    words = (5 * tags + rng.integers(0, 12, len(tags))) % 20
    crf = ChainCRF(sp.csr_array(np.eye(20)[words]), tags, starts)
    assert fastsgd.check_gradient(crf, rng.normal(size=crf.shape), crf.sentence_count) < 1e-6
    result = fastsgd.minimize(crf, np.zeros(crf.shape), crf.sentence_count)
    print(result, "\nscores of each tag transition:\n", result.x[-4:].round(1))
