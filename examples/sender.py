"""A sender that needs only pyzmq and docs/protocol.md. Put your sensor in the place of `read_sensor`.

python examples/sender.py STREAM [INGEST PUBLISH] < samples.csv
"""

import itertools
import json
import secrets
import sys

import zmq

SAMPLES_PER_MESSAGE = 50
MOST_KEPT = 1000
PATIENCE_SECONDS = 60


def read_sensor():
    """Rows of numbers, in the order of the model's channels. Here, lines such as `0.1,0.2,9.8`."""
    for line in sys.stdin:
        if line.strip():
            yield [float(cell) if cell.strip() else None for cell in line.split(",")]


class Link:
    """Keeps each message until the daemon has it on disk, so that a crash of the daemon loses nothing."""

    def __init__(self, stream, ingest="tcp://127.0.0.1:5555", publish="tcp://127.0.0.1:5556"):
        self.stream, self.run = stream, secrets.token_hex(4)
        self.kept, self.next = {}, 0
        context = zmq.Context.instance()
        context.linger = 0
        self.samples, self.results = context.socket(zmq.PUSH), context.socket(zmq.SUB)
        self.samples.sndtimeo = 1000 * PATIENCE_SECONDS
        self.samples.connect(ingest)
        self.results.connect(publish)
        for topic in (f"decision.{stream} ", f"ack.{stream} ", f"welcome.{self.run} "):
            self.results.subscribe(topic)
        if not self.results.poll(1000 * PATIENCE_SECONDS):
            sys.exit(f"no daemon answers at {publish}")

    def send(self, rows):
        self.kept[self.next] = rows
        self._put(self.next, samples=rows)
        self.next += 1
        self._listen(0)
        if len(self.kept) >= MOST_KEPT:
            self.flush()

    def flush(self):
        for _ in range(2 * PATIENCE_SECONDS):
            if not self.kept:
                return
            self._put(self.next - 1, probe=True)
            self._listen(500)
        sys.exit("the daemon does not acknowledge")

    def _put(self, seq, **body):
        first = next(iter(self.kept))
        self.samples.send_json({"stream": self.stream, "run": self.run, "seq": seq, "first": first, **body})

    def _listen(self, milliseconds):
        resend_from = None
        while self.results.poll(milliseconds if self.kept else 0):
            topic, _, body = self.results.recv_string().partition(" ")
            event = json.loads(body)
            if topic.startswith("decision."):
                print(event["end"], event["decision"], flush=True)
            elif topic.startswith("ack.") and event["run"] == self.run:
                if "error" in event:
                    sys.exit(f"the daemon refused samples: {event['error']}")
                safe = max(event["seq"], event.get("unsaved", -1))
                self.kept = {seq: rows for seq, rows in self.kept.items() if seq > safe}
                resend_from = event["resend_from"]
        for seq, rows in self.kept.items():
            if resend_from is not None and seq >= resend_from:
                self._put(seq, samples=rows)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 4):
        sys.exit(__doc__)
    link, sensor = Link(*sys.argv[1:]), read_sensor()
    while rows := list(itertools.islice(sensor, SAMPLES_PER_MESSAGE)):
        link.send(rows)
    link.flush()
