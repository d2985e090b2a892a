"""A web service that takes one row as JSON, and answers with its rank, interval and probabilities.

pip install fastapi uvicorn
MODEL=model.json uvicorn --app-dir examples --factory service:create_app
curl localhost:8000/predict --json '{"income": 52000, "debt": 0.4, "home": "rent"}'
"""

import os
from typing import Any

from fastapi import FastAPI, HTTPException

import orboost


def create_app() -> FastAPI:
    # The model is read once. Requests run on several threads, which may all predict at a time.
    model = orboost.load(os.environ["MODEL"]).set_params(n_jobs=1)
    labels = list(map(str, model.classes_))
    app = FastAPI(title="orboost")

    @app.post("/predict")
    def predict(row: dict[str, Any]) -> dict[str, Any]:
        """The row has a key for each of the model's columns. A missing value is null."""
        if any(isinstance(value, list | dict) for value in row.values()):
            raise HTTPException(422, "Send one row, with one value for each column.")
        try:
            probabilities = model.predict_proba(row)[0].tolist()
        except (TypeError, ValueError) as error:  # whose message names the column at fault
            raise HTTPException(422, str(error)) from None
        return {
            "label": model.predict(row).tolist()[0],
            "interval": model.predict_interval(row, coverage=0.9).tolist()[0],
            "probabilities": dict(zip(labels, probabilities, strict=True)),
        }

    return app
