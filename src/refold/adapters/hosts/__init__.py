"""What refold does beside a host: its hooks, the notes on its sessions, and the handover."""
