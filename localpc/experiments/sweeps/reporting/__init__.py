"""From a folder of runs to tables, tests and figures."""
