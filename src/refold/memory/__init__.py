"""Records, recall and the briefing."""
