"""What a fold leaves in view."""
