"""A window that shows a frame's FITS header."""

from qtpy.QtCore import Qt
from qtpy.QtGui import QFontDatabase
from qtpy.QtWidgets import QDialog, QLineEdit, QPlainTextEdit, QVBoxLayout, QWidget

from nova_engine.io.frame import Frame

_CARD_LENGTH, _HEIGHT = 80, 520


class HeaderViewer(QDialog):
    """Shows a frame's header in a window of its own, with a search field."""

    def __init__(self, parent: QWidget, frame: Frame) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle(f"Header of {frame.path.name}, HDU {frame.hdu}")
        self._cards = frame.header.tostring(sep="\n", endcard=False, padding=False).splitlines()
        self.search, self.text = QLineEdit(), QPlainTextEdit()
        self.search.setPlaceholderText("Show only the cards that hold this text")
        self.search.textChanged.connect(self._show_cards)
        self.text.setReadOnly(True)
        self.text.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.text.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.text.setPlaceholderText("There are no such cards.")
        column = QVBoxLayout(self)
        column.addWidget(self.search)
        column.addWidget(self.text)
        self.resize(self.text.fontMetrics().horizontalAdvance("M" * (_CARD_LENGTH + 8)), _HEIGHT)
        self._show_cards("")

    def _show_cards(self, wanted: str) -> None:
        self.text.setPlainText("\n".join(card for card in self._cards if wanted.lower() in card.lower()))
