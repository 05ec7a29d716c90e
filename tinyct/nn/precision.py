from tinyct.nn.module import Module


def set_precision(model: Module, precision: str) -> None:
    pass
