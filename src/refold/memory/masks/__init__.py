"""Finding what `masking` hides. Each module gives spans of UTF-8 text, in time linear in its length."""
