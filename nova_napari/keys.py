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
            self._bind_key(owner, key)

    def unbind(self, key: str) -> None:
        if self._actions.pop(key, None):
            for owner in self._bound_in:
                owner.bind_key(key, None, overwrite=True)

    @refusals_shown()
    def press(self, key: str) -> None:
        self._actions[key]()

    def attach(self) -> None:
        self._bind_in(self._viewer)
        self._follow_selection()
        self._viewer.layers.selection.events.active.connect(self._follow_selection)

    def detach(self) -> None:
        self._viewer.layers.selection.events.active.disconnect(self._follow_selection)
        for owner in self._bound_in:
            for key in self._actions:
                owner.bind_key(key, None, overwrite=True)
        self._bound_in = []

    def _follow_selection(self) -> None:
        # A layer keeps the keys once it has them, since napari selects each layer that is added and binding is slow.
        layers = self._viewer.layers
        self._bound_in = [owner for owner in self._bound_in if owner is self._viewer or owner in layers]
        if (active := layers.selection.active) and ROLE_KEY in active.metadata:
            self._bind_in(active)

    def _bind_in(self, owner: Any) -> None:
        if not any(owner is other for other in self._bound_in):
            self._bound_in.append(owner)
            for key in self._actions:
                self._bind_key(owner, key)

    def _bind_key(self, owner: Any, key: str) -> None:
        owner.bind_key(key, lambda _owner: self.press(key), overwrite=True)
