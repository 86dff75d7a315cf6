"""What several tasks are built from. Each part has a file without torch, and one ending in `_head` with its layers."""
