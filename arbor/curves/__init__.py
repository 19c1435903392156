"""A training's curves and pictures: reads them from the files that it left, and arranges them."""

from arbor.curves.charts import Chart, charts, remarks
from arbor.curves.reader import is_log, is_picture, read_curves, read_picture
from arbor.curves.records import Curve, Note, Picture, Plots, Point
from arbor.curves.stored import Audience, plots_of_run, scorers_picture

__all__ = [
    "Audience",
    "Chart",
    "Curve",
    "Note",
    "Picture",
    "Plots",
    "Point",
    "charts",
    "is_log",
    "is_picture",
    "plots_of_run",
    "read_curves",
    "read_picture",
    "remarks",
    "scorers_picture",
]
