"""The figure class that plots return. Importing this module imports matplotlib."""

from matplotlib import get_backend, pyplot
from matplotlib.figure import Figure


class NotebookFigure(Figure):
    """A figure that a notebook displays once when it is the value of a cell."""

    def _repr_html_(self) -> str | None:
        # The inline backend also displays every figure that is still open at the end of the cell.
        if "inline" in get_backend():
            pyplot.close(self)
        return super()._repr_html_()
