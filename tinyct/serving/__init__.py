"""The HTTP server of `tinyct serve`. A request passes through its files in this order:

server (the socket) -> app (the routes) -> guard (who may ask) -> body (the JSON) -> batcher
-> embeddings or rerank (the model, and the answer)
"""
