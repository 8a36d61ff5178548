"""Estimators for scikit-learn. They are imported on first use, since scikit-learn is optional and slow to import."""
