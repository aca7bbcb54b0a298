"""The boxsieve server. Its interface is the `boxsieve-server` command; no Python name here is public.

A request goes rpc -> admission -> scheduling -> `boxsieve.engine`. From admission on, nothing knows gRPC.
"""
