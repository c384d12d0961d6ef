"""`refold demo`: a scripted agent at work on real files, with and without refold."""
