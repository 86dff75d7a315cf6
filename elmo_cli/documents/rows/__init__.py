"""From rows to documents, and from predictions to rows. The formats share these."""
