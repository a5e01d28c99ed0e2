"""Networks: their weights and devices, the named ones, and graphs of any topology."""
