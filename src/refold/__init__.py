"""refold: the log is the truth, the window is a view of it, and memory is records that cite it."""
