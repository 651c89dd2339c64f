"""Has models meet their usual shapes before the first request does."""


def warm_up(*models: object) -> None:
    """Skips the models, and the Nones, that have no `warm_up` method."""
    for model in models:
        if method := getattr(model, "warm_up", None):
            method()
            method()  # a CUDA graph is captured at a shape's second use
