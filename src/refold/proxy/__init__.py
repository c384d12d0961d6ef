"""The exchange behind an HTTP port, for programs whose loop the user does not own."""
