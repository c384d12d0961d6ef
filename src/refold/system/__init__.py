"""What differs between Linux, macOS and Windows. Only Linux is tested."""
