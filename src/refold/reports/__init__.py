"""What past sessions cost and held: sessions, past windows, the audit and charts. It only reads."""
