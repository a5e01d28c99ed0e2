"""What all tables and figures share, in the terminal and in files."""
