"""The private nats-server that `serve` runs when it is given no `--nats`."""
