"""Results for people: wording, trends, the outlook, charts, and the evaluation of recordings."""
