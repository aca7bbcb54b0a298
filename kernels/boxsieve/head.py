"""Where the pickles of release 0.1.0 look for these classes."""

from boxsieve.heads.head import Head, PerInput

__all__ = ["Head", "PerInput"]
