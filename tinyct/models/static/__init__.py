"""Static models: one vector for each token, and a text is their mean. Start at encoder.py."""
