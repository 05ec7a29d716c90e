"""A corpus on its way to pretraining: tokenized, annotated, cut into windows and masked."""
