"""From networks and runs to ledgers, estimates, tables and figures."""
