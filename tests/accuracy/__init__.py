"""Fitted models and certificates against independent references."""
