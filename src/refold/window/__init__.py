"""When to fold, and what stays in view. No I/O."""
