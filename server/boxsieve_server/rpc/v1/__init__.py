"""boxsieve.v1.PostprocessService."""
