"""Learning in place, which runs one way.

A worker gathers a stream's baseline, and it is stored with the stream's checkpoints. Once it is stored
complete, the `registry` queues it with the `learner`, whose `child` process writes a model to `files`.
The registry then gives that model to the workers.
"""
