"""The command line. Modules import what they need inside each command, so that it starts fast."""
