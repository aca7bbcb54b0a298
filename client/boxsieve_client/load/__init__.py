"""The load tester behind `boxsieve load`. Nothing here is public.

Worker processes send (`pacing`, `calls`) and count (`tally`). The parent only shows progress and reports,
so that printing never delays a request.
"""
