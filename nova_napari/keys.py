"""Nova's keys, which are bound in the viewer only while the panel is in sight."""

from collections.abc import Callable
from typing import Any

from napari.components import ViewerModel

from nova_napari.layers.stack import ROLE_KEY
from nova_napari.notices import refusals_shown


class Keys:
    """The selected layer's keys beat the viewer's, so the keys are bound in Nova's own layers too."""

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = viewer
        self._actions: dict[str, Callable[[], object]] = {}
        self._bound_in: list[Any] = []

    def __contains__(self, key: str) -> bool:
        return key in self._actions

    def bind(self, key: str, action: Callable[[], object]) -> None:
        """Bind a key, written as napari does: "G", "Shift-N" or "Enter"."""
        self._actions[key] = action
        for owner in self._bound_in:
            owner.bind_key(key, lambda _owner: self.press(key), overwrite=True)

    def unbind(self, key: str) -> None:
        if self._actions.pop(key, None):
            for owner in self._bound_in:
                owner.bind_key(key, None, overwrite=True)

    @refusals_shown()
    def press(self, key: str) -> None:
        self._actions[key]()

    def attach(self) -> None:
        self.detach()
        active = self._viewer.layers.selection.active
        self._bound_in = [self._viewer, *([active] if active and ROLE_KEY in active.metadata else [])]
        for key, action in self._actions.items():
            self.bind(key, action)
        self._viewer.layers.selection.events.active.connect(self.attach)

    def detach(self) -> None:
        self._viewer.layers.selection.events.active.disconnect(self.attach)
        for owner in self._bound_in:
            for key in self._actions:
                owner.bind_key(key, None, overwrite=True)
        self._bound_in = []
