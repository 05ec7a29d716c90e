"""The index. Start at index.py; knn.py ranks the vectors, and persistence.py saves them."""
