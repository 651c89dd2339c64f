"""Errors that a user can act on. Each message is one line and names the cause."""


def reason(error: BaseException) -> str:
    """Another library's error in one line. The system's errors come without the file's name."""
    return getattr(error, "strerror", None) or " ".join(str(error).split())


class SignqaError(Exception):
    """Base of every expected failure."""


class BadImage(SignqaError):
    """Not an image, damaged, or unreadable."""


class ImageTooLarge(BadImage):
    """Past the limit on bytes or pixels."""


class BadQuestion(SignqaError):
    """Empty, or past the limit on length."""


class UnknownImage(SignqaError):
    """The store holds no features for this id or corpus name."""


class AmbiguousName(UnknownImage):
    """Different photos have this corpus name."""


class MissingFeatures(SignqaError):
    """The model needs features of this photo that are not stored and cannot be made."""


class NoModel(SignqaError):
    """No model is built in for this stage, and none was given."""


class EndpointFailure(SignqaError):
    """The configured endpoint gave no usable reply in time."""


class BadSetting(SignqaError):
    """An option, or its variable, has a value that it does not take."""


class BadBundle(SignqaError):
    """A model bundle is missing, damaged or of the wrong role."""


class DeviceUnavailable(SignqaError):
    """The device asked for cannot run the models."""


class BadQuestionFile(SignqaError):
    """A file of questions does not parse, or a row lacks a field."""


class ModelFailure(SignqaError):
    """A model raised an unexpected error on this item. The fault is ours, not the input's."""
