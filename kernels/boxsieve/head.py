"""Where the pickles of release 0.1.0 look for these classes."""

from boxsieve.checks import HashableDict as PerInput
from boxsieve.heads.head import Head

__all__ = ["Head", "PerInput"]
