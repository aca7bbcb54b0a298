"""`--workers N`: serving processes behind one port, under a supervisor that makes them one server."""
