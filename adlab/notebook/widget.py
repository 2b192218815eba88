"""The explorer as a Jupyter widget."""

from __future__ import annotations

import json
from collections import defaultdict
from typing import Any

import anywidget
import traitlets

from adlab.notebook import assets
from adlab.notebook.explorer import Explorer
from adlab.notebook.views.links import Data

_MOST_WITHOUT_A_CELL = 32


class ExplorerWidget(anywidget.AnyWidget):
    _esm = assets.loader()
    _css = assets.styles()
    modules = traitlets.Dict().tag(sync=True)
    opening = traitlets.Unicode().tag(sync=True)  # JSON, which ipywidgets would search for buffers if it were a dict.

    def __init__(self, explorer: Explorer) -> None:
        super().__init__(modules=assets.modules(), opening=json.dumps(explorer.opening(), separators=(",", ":")))
        self._explorer: Explorer | None = explorer
        self.on_msg(self._reply)

    def _reply(self, _: Any, message: Data, __: Any) -> None:
        if self._explorer is None or "request" not in message:
            return
        reply: Data
        try:
            reply = {"answer": self._explorer.answer(message["request"])}
        except (Exception, KeyboardInterrupt) as error:  # An edited argument can make the user's code raise anything.
            reply = {"error": f"{type(error).__name__}: {error}"}
        self.send({"id": message["id"], **reply})

    def close(self) -> None:
        self._explorer = None
        if self.comm is not None:
            self.layout.close()
        super().close()


class _OpenWidgets:
    """ipywidgets keeps every widget until it is closed, so a cell's explorers are closed when it runs again."""

    def __init__(self) -> None:
        self._by_cell: dict[str | None, list[ExplorerWidget]] = defaultdict(list)
        self._shell: Any = None

    def add(self, shell: Any, widget: ExplorerWidget) -> None:
        if shell is not self._shell:
            self._shell = shell
            shell.events.register("pre_run_cell", self._before_cell)
        running = shell.displayhook.exec_result
        self._by_cell[running and running.info.cell_id].append(widget)
        while len(self._by_cell[None]) > _MOST_WITHOUT_A_CELL:  # Some front ends do not name their cells.
            self._by_cell[None].pop(0).close()

    def _before_cell(self, info: Any) -> None:
        deleted = self._shell.get_parent().get("metadata", {}).get("deletedCells", ())
        for cell in filter(None, (info.cell_id, *deleted)):
            for widget in self._by_cell.pop(cell, ()):
                widget.close()


_open_widgets = _OpenWidgets()


def widget_bundle(shell: Any, explorer: Explorer) -> Data:
    widget = ExplorerWidget(explorer)
    _open_widgets.add(shell, widget)
    view = {"version_major": 2, "version_minor": 1, "model_id": widget.model_id}
    return {"application/vnd.jupyter.widget-view+json": view}
