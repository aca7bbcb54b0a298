"""Which calls may enter, and when their bodies may be read. Used on the event loop only."""
