"""`refold on`: a keeper holds the port and starts the proxy on demand, and open sessions restart both."""
