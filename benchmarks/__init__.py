"""Each module times a part of memling against a plain baseline, in one run. See docs/methods/performance.md."""
