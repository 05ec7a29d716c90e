"""A text model to and from the folders of transformers and sentence-transformers."""
