"""The jobs that combine several domains: the demo, comparisons of runs, and the report of any run."""
