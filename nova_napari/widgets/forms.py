"""A form for a group of settings, which magicgui builds from their types."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import UnionType
from typing import Any, Union, get_args, get_origin

from magicgui.widgets import CheckBox, ComboBox, Container, FileEdit, FloatSpinBox, LineEdit, SpinBox, create_widget
from pydantic.fields import FieldInfo

from nova_engine.settings import Settings
from nova_napari.notices import refusals_shown
from nova_napari.widgets.section import keyless


class SettingsForm:
    """Calls `on_change(name=value)` when the user has finished changing a value.

    A field's title and description are its label and its tooltip. `options` adds magicgui's options by field. A number
    that may be unknown, or a list of numbers, is typed as text.
    """

    def __init__(
        self,
        kind: type[Settings],
        on_change: Callable[..., object],
        options: Mapping[str, dict[str, Any]] | None = None,
    ) -> None:
        self._on_change, self._shown = on_change, kind()
        self.fields: dict[str, Any] = {
            name: _control(name, field, (options or {}).get(name, {})) for name, field in kind.model_fields.items()
        }
        for name, control in self.fields.items():
            if isinstance(control, CheckBox | ComboBox):
                keyless(control)
            elif isinstance(control, SpinBox | FloatSpinBox):
                control.native.setKeyboardTracking(False)
            signal = control.native.editingFinished if isinstance(control, LineEdit) else control.changed
            signal.connect(partial(self._on_edit, name))
        self.container = Container(widgets=list(self.fields.values()))
        self.container.native.setStyleSheet("QLabel { min-width: 160px }")
        self.container.margins = (0, 0, 0, 0)
        self.container.native.layout().setSpacing(2)

    def show(self, settings: Settings) -> None:
        self._shown = settings
        for name, control in self.fields.items():
            if not (control.native.hasFocus() and isinstance(control, LineEdit)):
                control.value = self._as_shown(name)

    def _as_shown(self, name: str) -> Any:
        value = getattr(self._shown, name)
        if not isinstance(self.fields[name], LineEdit):
            return value
        numbers = value if isinstance(value, tuple) else () if value is None else (value,)
        return ", ".join(f"{number:.10g}" for number in numbers)

    @refusals_shown()
    def _on_edit(self, name: str, *_signalled: object) -> None:
        if (value := self.fields[name].value) != self._as_shown(name):
            if isinstance(value, str):  # The settings themselves turn text into numbers.
                value = value.strip() or type(self._shown).model_fields[name].default
            self._on_change(**{name: value})


def _control(name: str, field: FieldInfo, options: dict[str, Any]) -> Any:
    options = {"label": field.title or name.replace("_", " ").capitalize(), "tooltip": field.description} | options
    if Path in get_args(field.annotation):
        return FileEdit(name=name, value=None, nullable=True, **options)
    if get_origin(field.annotation) in (Union, UnionType):
        return LineEdit(name=name, **options)
    for constraint in field.metadata:
        for option, bound in (("min", "ge"), ("min", "gt"), ("max", "le")):
            if hasattr(constraint, bound):
                options.setdefault(option, getattr(constraint, bound))
    return create_widget(field.default, field.annotation, name=name, options=options)
