"""The workers, which hold the streams and decide. With `workers = 1` the only one is in the main process.

In the main process, `pool` spreads messages over `handles`, where they wait in a `backlog`. In a worker,
a `table` executes `commands` on the streams of its `roster`.
"""
