"""Dense networks as circuits in Brian2, which is imported only when a circuit is built."""
