"""One evaluation: prepared and read by the study, and run in a process of its own."""
