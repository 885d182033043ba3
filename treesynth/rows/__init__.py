"""Users' tables: reading them, and matching their columns to a model."""
