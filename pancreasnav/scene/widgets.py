"""Inline messages, buttons that explain themselves, and tables."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from pancreasnav.errors import InputError
from pancreasnav.scene.job import Cancelled, Job
from pancreasnav.scene.writing import cell_text

Text = str | Iterable[str]
_BLUE, _GREEN, _AMBER, _RED = "0, 114, 178", "0, 158, 115", "230, 159, 0", "213, 50, 40"
_COMMAND_LINE_REMEDY = re.compile(r"--(?:name|scale|flip|trust-geometry)\b.*?\((?:in Python, )?\w+=[^)]*\)")


class Message:
    """A label as a coloured note that takes no room when it has nothing to say. Its text is never markup."""

    def __init__(self, label: Any) -> None:
        self.label = label
        label.textFormat = qt.Qt.PlainText
        label.wordWrap = True
        label.textInteractionFlags = qt.Qt.TextSelectableByMouse
        label.setSizePolicy(_text_policy())
        self.clear()

    @property
    def text(self) -> str:
        return self.label.text

    def clear(self) -> None:
        self._show("", _BLUE)

    def info(self, text: Text) -> None:
        self._show(text, _BLUE)

    def success(self, text: Text) -> None:
        self._show(text, _GREEN)

    def warning(self, text: Text) -> None:
        self._show(text, _AMBER)

    def error(self, text: Text) -> None:
        self._show(text, _RED)

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Show a refusal here. A fault of ours is shown too, and goes on to the log."""
        try:
            yield
        except Cancelled as cancelled:
            self.info(str(cancelled))
        except InputError as refusal:
            self.error(str(refusal))
        except Exception:
            self.error(_("PancreasNav failed unexpectedly. Slicer's error log has the details to report."))
            raise

    def _show(self, text: Text, colour: str) -> None:
        joined = text if isinstance(text, str) else "\n".join(text)
        self.label.text = _COMMAND_LINE_REMEDY.sub(_("the settings under “Names and geometry”"), joined)
        self.label.visible = bool(joined)
        self.label.styleSheet = (
            f"QLabel {{ background: rgba({colour}, 36); border-left: 3px solid rgb({colour}); padding: 5px }}"
        )


class Action:
    """A button, with what it lacks, its progress and its outcome shown beneath it.

    `run` returns a `Job`, a result, or None if the user backed out. `done` is given the result. Text that
    the last of them returns is shown.
    """

    def __init__(
        self,
        button: Any,
        run: Callable[[], Any],
        done: Callable[[Any], Any] | None = None,
        signal: str | None = "clicked()",
    ) -> None:
        self.button, self._run, self._done = button, run, done
        self.job: Job | None = None
        self.missing = ""
        self.hint, self.message = qt.QLabel(), Message(qt.QLabel(button.parentWidget()))
        self.hint.textFormat, self.hint.wordWrap = qt.Qt.PlainText, True
        self.hint.styleSheet = "QLabel { font-style: italic }"
        self.hint.setSizePolicy(_text_policy())
        self.bar, self.cancel_button, self._progress = qt.QProgressBar(), qt.QPushButton(), qt.QWidget()
        self.bar.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Preferred)
        self.cancel_button.text = _("Cancel")
        row = qt.QHBoxLayout(self._progress)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(self.bar, 1)
        row.addWidget(self.cancel_button)
        layout, row_index = _row_in_column(button)
        for offset, widget in enumerate((self.hint, self._progress, self.message.label), start=1):
            layout.insertWidget(row_index + offset, widget)
        if signal is not None:
            button.connect(signal, self.start)
        self.cancel_button.connect("clicked()", self.cancel)
        self._update()

    def require(self, *conditions: tuple[object, str]) -> None:
        """Disable the button, and say why, at the first condition that does not hold."""
        self.missing = next((reason for holds, reason in conditions if not holds), "")
        self._update()

    def start(self) -> None:
        self.cancel()
        self.message.clear()
        with self.message.catching():
            outcome = self._run()
            if not isinstance(outcome, Job):
                if outcome is not None:
                    self._conclude(outcome)
                return
            self.job = outcome
            outcome.on_progress.append(self._show_progress)
            outcome.on_end.append(self._end)
            self._show_progress("", 0, 0)
            self._update()

    def cancel(self) -> None:
        if self.job is not None:
            self.job.cancel()

    def _end(self) -> None:
        job, self.job = self.job, None
        assert job is not None
        self._update()
        with self.message.catching():
            self._conclude(job.wait())

    def _conclude(self, result: Any) -> None:
        said = result if self._done is None else self._done(result)
        if isinstance(said, str):
            self.message.success(said)

    def _show_progress(self, stage: str, done: int, total: int) -> None:
        self.bar.setRange(0, total)
        self.bar.value = done
        self.bar.format = f"{stage[:1].upper()}{stage[1:]}: %p%"

    def _update(self) -> None:
        busy = self.job is not None
        self.button.enabled = not self.missing and not (busy and self.button.inherits("QAbstractButton"))
        self.hint.text = self.missing
        self.hint.visible = bool(self.missing) and not busy
        self._progress.visible = busy


def fill_table(
    table: Any, columns: Sequence[str], rows: Iterable[Sequence[object]], most_rows: int = 8
) -> None:
    """Make a QTableWidget show these read-only rows, as tall as they need up to `most_rows`."""
    rows = list(rows)
    blocked = table.blockSignals(True)
    table.clear()
    table.columnCount, table.rowCount = len(columns), len(rows)
    table.setHorizontalHeaderLabels(list(columns))
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            item = qt.QTableWidgetItem(cell_text(cell))
            if isinstance(cell, Real):
                item.setTextAlignment(qt.Qt.AlignRight | qt.Qt.AlignVCenter)
            table.setItem(row, column, item)
    table.blockSignals(blocked)
    table.editTriggers = qt.QAbstractItemView.NoEditTriggers
    table.selectionBehavior = qt.QAbstractItemView.SelectRows
    table.selectionMode = qt.QAbstractItemView.SingleSelection
    table.wordWrap = False
    table.verticalHeader().hide()
    table.verticalHeader().defaultSectionSize = row_height = table.fontMetrics().height() + 8
    table.resizeColumnsToContents()
    table.horizontalHeader().stretchLastSection = True
    table.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
    spare = table.horizontalScrollBar().sizeHint.height()
    table.setFixedHeight(
        table.horizontalHeader().sizeHint.height() + min(len(rows), most_rows) * row_height + spare
    )


def fill_checks(items: Any, labels: Mapping[str, str], unticked: Collection[str]) -> None:
    """Make a QListWidget show a tick box for each key, as tall as up to eight of them need."""
    blocked = items.blockSignals(True)
    if [items.item(row).data(qt.Qt.UserRole) for row in range(items.count)] != list(labels):
        items.clear()
        for key in labels:
            items.addItem("")
            items.item(items.count - 1).setData(qt.Qt.UserRole, key)
    for row, (key, label) in enumerate(labels.items()):
        items.item(row).setText(label)
        items.item(row).setCheckState(qt.Qt.Unchecked if key in unticked else qt.Qt.Checked)
    items.blockSignals(blocked)
    items.setFixedHeight(min(len(labels), 8) * max(items.sizeHintForRow(0), 0) + 2 * items.frameWidth + 2)


def ticks(items: Any) -> dict[str, bool]:
    rows = [items.item(row) for row in range(items.count)]
    return {item.data(qt.Qt.UserRole): item.checkState() == qt.Qt.Checked for item in rows}


def fill_choices(box: Any, labels: Mapping[str, str], current: str) -> None:
    """Make a QComboBox offer these keys under their labels; `box.currentData` is the chosen key."""
    blocked = box.blockSignals(True)
    if [(box.itemData(row), box.itemText(row)) for row in range(box.count)] != list(labels.items()):
        box.clear()
        for key, label in labels.items():
            box.addItem(label, key)
    box.currentIndex = box.findData(current)
    box.blockSignals(blocked)


def ask_for_file(title: str, kinds: str = "") -> str:
    """Each of these three gives "" if the user backs out."""
    return qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), title, "", kinds)


def ask_for_folder(title: str) -> str:
    return qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title)


def ask_where_to_save(title: str, name: str, kinds: str) -> str:
    """The suggested name's ending is added to a name without one, before any question of overwriting."""
    dialog = qt.QFileDialog(slicer.util.mainWindow(), title, "", kinds)
    dialog.acceptMode, dialog.defaultSuffix = qt.QFileDialog.AcceptSave, name.partition(".")[2]
    dialog.selectFile(name)
    path = dialog.selectedFiles()[0] if dialog.exec_() else ""
    dialog.deleteLater()
    return path


def _row_in_column(widget: Any) -> tuple[Any, int]:
    """The nearest vertical layout round a widget, and the index in it of the row that holds the widget."""
    layout = widget.parentWidget().layout()
    if layout is not None and layout.inherits("QVBoxLayout"):
        for index in range(layout.count()):
            if _holds(layout.itemAt(index), widget):
                return layout, index
    return _row_in_column(widget.parentWidget())


def _holds(item: Any, widget: Any) -> bool:
    inner = item.layout()
    if inner is None:
        return item.widget() == widget
    return any(_holds(inner.itemAt(index), widget) for index in range(inner.count()))


def _text_policy() -> Any:
    """Wrapped text takes the panel's width, and a long path in it does not widen the panel."""
    policy = qt.QSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Preferred)
    policy.setHeightForWidth(True)
    return policy
