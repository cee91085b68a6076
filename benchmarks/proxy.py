"""Change or observe part of an object through its public interface."""


class Proxy:
    """Has the attributes in `overrides`, and otherwise those of `target`."""

    def __init__(self, target: object, **overrides: object) -> None:
        self._target = target
        vars(self).update(overrides)

    def __getattr__(self, name: str) -> object:
        return getattr(self._target, name)
