"""The methods behind the public estimators."""
