"""scikit-learn's estimator contract, without importing scikit-learn."""

import inspect
import sys
from typing import Any, ClassVar, Self

import numpy as np

from .._inputs.columns import object_array
from .._inputs.labels import read_labels
from .._inputs.pairing import check_rows_pair_up
from .._inputs.schema import Schema
from .._inputs.weights import relative_weights
from .._utils.math import Array

_UNCHANGED = "$UNCHANGED$"


class NotFittedError(ValueError, AttributeError):
    """An estimator was used before `fit`. If scikit-learn is loaded, its own is raised instead."""


def default_parameters(cls: type) -> dict[str, Any]:
    return {name: p.default for name, p in inspect.signature(cls).parameters.items()}


class Classifier:
    """Parameters, `predict`, `score`, tags and routing, for a subclass that can rank rows."""

    _estimator_type = "classifier"
    _fit_metadata: ClassVar[tuple[str, ...]] = ("sample_weight",)

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        for name, value in arguments.items():
            if name not in ("self", "__class__"):
                setattr(self, name, value)

    def _not_fitted(self) -> Exception:
        kind = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", NotFittedError)
        return kind(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name; if deep, those of an inner estimator too."""
        parameters = {name: getattr(self, name) for name in sorted(default_parameters(type(self)))}
        for name, value in list(parameters.items()):
            if deep and hasattr(value, "get_params") and not isinstance(value, type):
                parameters.update({f"{name}__{k}": v for k, v in value.get_params().items()})
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        """Change parameters. Their values are checked at the next fit."""
        known = sorted(default_parameters(type(self)))
        for name in (key.partition("__")[0] for key in parameters):
            if name not in known:
                import difflib

                near = difflib.get_close_matches(name, known, n=1)
                hint = f"Did you mean {near[0]!r}? " if near else ""
                raise ValueError(
                    f"Invalid parameter {name!r} for {type(self).__name__}. {hint}"
                    f"Its parameters are {', '.join(known)}."
                )
        for key in sorted(parameters):
            name, _, inner = key.partition("__")
            if inner:
                getattr(self, name).set_params(**{inner: parameters[key]})
            else:
                setattr(self, name, parameters[key])
        return self

    def _ranks_of(self, X: Any) -> Array:
        raise NotImplementedError

    @property
    def classes_(self) -> Array:
        """The labels in rank order."""
        raise NotImplementedError

    @property
    def _schema(self) -> Schema:
        raise NotImplementedError

    @property
    def n_features_in_(self) -> int:
        """The number of columns in fit."""
        return self._schema.n_features

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns in fit, if they had any."""
        schema, names = vars(self).get("_names_as_set", (None, None))
        if schema is self._schema:  # until the next fit
            return names
        if self._schema.text_names is None:
            raise AttributeError("There is no feature_names_in_: the columns in fit had no names.")
        return object_array(self._schema.text_names)

    @feature_names_in_.setter
    def feature_names_in_(self, names: Any) -> None:
        """SHAP sets it to None on a copy. That changes what is reported, and not what is matched."""
        self._names_as_set = self._schema, names

    def predict(self, X: Any) -> Array:
        """The label of each row."""
        ranks = self._ranks_of(X)
        return self.classes_[ranks]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. To choose between models, prefer `orboost.metrics.scorer`."""
        check_rows_pair_up(X=X, y=y, sample_weight=sample_weight)
        return self._accuracy(self._ranks_of(X), y, sample_weight)

    def _accuracy(self, predicted: Array, y: Any, sample_weight: Any) -> float:
        labels = read_labels(y)
        if len(labels) != len(predicted) or not len(labels):
            raise ValueError(f"X has {len(predicted)} rows, and y has {len(labels)} labels.")
        right = labels.ranks(self.classes_, allow_strays=True) == predicted
        return float(np.average(right, weights=relative_weights(sample_weight, len(labels))))

    def _changed_parameters(self) -> dict[str, str]:
        defaults = default_parameters(type(self))
        texts = {name: repr(getattr(self, name)) for name in defaults}
        return {n: text for n, text in texts.items() if text != repr(defaults[n])}

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={text}" for name, text in self._changed_parameters().items())
        return f"{type(self).__name__}({arguments})"

    def _summary(self) -> dict[str, Any]:
        return {"ranks": " < ".join(map(str, self.classes_))}

    def _repr_html_(self) -> str:
        from .._utils.display import element, html_table

        fitted = self.__sklearn_is_fitted__()
        facts = self._changed_parameters() | (self._summary() if fitted else {})
        title = f"{element('b', type(self).__name__)} ({'fitted' if fitted else 'not fitted'})"
        details = self._details_html() if fitted else ""
        return f"<div>{title}{html_table((), facts.items(), 'words')}{details}</div>"

    def _details_html(self) -> str:
        return ""

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags(),
            input_tags=InputTags(allow_nan=True, sparse=True),
        )

    def get_metadata_routing(self) -> Any:
        """Which metadata scikit-learn should pass to `fit` and `score`."""
        from sklearn.utils.metadata_routing import MetadataRequest

        routing = MetadataRequest(owner=type(self).__name__)
        for method, names in (("fit", self._fit_metadata), ("score", ("sample_weight",))):
            for name in names:
                alias = vars(self).get("_requests", {}).get((method, name))
                getattr(routing, method).add_request(param=name, alias=alias)
        return routing

    @property
    def _metadata_request(self) -> Any:
        """scikit-learn 1.6 and 1.7 read this for the default scorer."""
        if "_requests" not in vars(self):
            raise AttributeError("_metadata_request")
        return self.get_metadata_routing()

    def _request(self, method: str, names: tuple[str, ...], aliases: dict[str, Any]) -> Self:
        requests = dict(vars(self).get("_requests", {}))
        for name, alias in aliases.items():
            if name not in names:
                raise TypeError(f"{method} takes the metadata {names}, not {name!r}.")
            if alias != _UNCHANGED:
                requests[method, name] = alias
        self._requests = requests
        return self

    def set_fit_request(self, **aliases: Any) -> Self:
        """Ask scikit-learn's metadata routing for arguments of `fit`."""
        return self._request("fit", self._fit_metadata, aliases)

    def set_score_request(self, **aliases: Any) -> Self:
        """Ask scikit-learn's metadata routing for the `sample_weight` of `score`."""
        return self._request("score", ("sample_weight",), aliases)

    def __sklearn_clone__(self) -> Self:
        from sklearn.base import clone

        parameters = self.get_params(deep=False)
        twin = type(self)(**{name: clone(value, safe=False) for name, value in parameters.items()})
        if "_requests" in vars(self):
            twin._requests = self._requests
        return twin
