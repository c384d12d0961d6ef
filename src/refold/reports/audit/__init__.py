"""What past sessions cost and what their compactions dropped. It only reads."""
