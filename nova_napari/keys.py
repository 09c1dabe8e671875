"""Nova's keys, which are bound in the viewer only while the panel is in sight."""

from collections.abc import Callable

from napari.components import ViewerModel

from nova_napari.notices import refusals_shown


class Keys:
    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = viewer
        self._actions: dict[str, Callable[[], object]] = {}
        self._attached = False

    def __contains__(self, key: str) -> bool:
        return key in self._actions

    def bind(self, key: str, action: Callable[[], object]) -> None:
        """Bind a key, written as napari does: "G", "Shift-N" or "Enter"."""
        self._actions[key] = action
        if self._attached:
            self._viewer.bind_key(key, lambda _viewer: self.press(key), overwrite=True)

    def unbind(self, key: str) -> None:
        if self._actions.pop(key, None) and self._attached:
            self._viewer.bind_key(key, None, overwrite=True)

    @refusals_shown()
    def press(self, key: str) -> None:
        self._actions[key]()

    def attach(self) -> None:
        self._attached = True
        for key, action in self._actions.items():
            self.bind(key, action)

    def detach(self) -> None:
        if self._attached:
            for key in self._actions:
                self._viewer.bind_key(key, None, overwrite=True)
        self._attached = False
