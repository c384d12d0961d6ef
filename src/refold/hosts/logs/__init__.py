"""What the readers of every host's logs share, and the formats that belong to no host."""
