"""The boxsieve server. Its interface is the `boxsieve-server` command; no Python name here is public.

A request goes servicer -> calls or streams -> admission -> batcher -> runner -> library. From
admission on, nothing knows gRPC.
"""
