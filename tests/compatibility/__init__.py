"""What the first release promised: its programs keep working, and what it stored opens."""
