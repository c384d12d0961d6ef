"""All that refold knows of each host: a folder for each, behind one registry."""
