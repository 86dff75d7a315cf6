"""A scikit-learn transformer from texts to vectors."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from elmo_cli.api import Elmo, types
from elmo_cli.errors import ElmoError, require

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, TransformerMixin  # noqa: E402
from sklearn.utils.validation import check_is_fitted  # noqa: E402


class ElmoTransformer(TransformerMixin, BaseEstimator):
    """One row per text, with its layers concatenated. The options are those of `Elmo.load` and `Elmo.embed`.

    >>> ElmoTransformer("model").fit_transform(["The cat rests.", "A dog follows."]).shape
    (2, 16)
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        layers: str | Sequence[int] = "average",
        pool: types.Pool = "mean",
        split: types.Split = "unicode",
        precision: types.Precision = "auto",
        device: str = "cpu",
        threads: int | None = None,
    ) -> None:
        self.model, self.layers, self.pool, self.split = model, layers, pool, split
        self.precision, self.device, self.threads = precision, device, threads

    def fit(self, X: Any, y: Any = None) -> "ElmoTransformer":
        """Loads the model. Nothing is learned from `X`, so nothing can leak between folds."""
        if self.pool not in ("mean", "max"):
            raise ElmoError(f"pool={self.pool!r} does not give one row per text. Choose mean or max.")
        self.elmo_ = Elmo.load(self.model, precision=self.precision, device=self.device, threads=self.threads)
        self.embed_options_: dict[str, Any] = {"layers": self.layers, "pool": self.pool, "split": self.split}
        self.n_features_out_ = self._embed([""])[0].size
        return self

    def _embed(self, texts: Any) -> list[np.ndarray]:
        return self.elmo_.embed(texts, **self.embed_options_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, True, False
        tags.transformer_tags.preserves_dtype = []
        return tags

    def transform(self, X: Any) -> np.ndarray:
        """(texts, features). `X` has strings or lists of words. A list of one string is a table's row, and is split."""
        check_is_fitted(self)
        if len(getattr(X, "shape", ())) == 2:
            if X.shape[1] != 1:
                raise ElmoError(
                    f"X has {X.shape[1]} columns, and one of text is needed. Pick it with a ColumnTransformer."
                )
            X = np.asarray(X).ravel()
        elif isinstance(X, Iterable) and not isinstance(X, str | bytes | Mapping):  # `embed` refuses the rest
            X = [row[0] if isinstance(row, list | tuple) and len(row) == 1 else row for row in X]
        return np.array(self._embed(X), np.float32).reshape(-1, self.n_features_out_)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array([f"elmo{index}" for index in range(self.n_features_out_)], object)
