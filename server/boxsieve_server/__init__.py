"""The boxsieve server. Its interface is the `boxsieve-server` command; no Python name here is public.

A request goes servicer -> calls -> admission -> batcher -> library. Only the servicer, `calls`,
`status` and `server` know gRPC.
"""
