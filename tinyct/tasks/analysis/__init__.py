"""Classical methods on plain vectors (N, D): clusters, outliers, projections and a linear classifier."""
