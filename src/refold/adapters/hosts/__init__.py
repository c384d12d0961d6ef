"""Claude Code and Codex without a proxy: their settings, their hooks and the handover."""
