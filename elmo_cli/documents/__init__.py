"""The typed `Document`, and the formats that read and write it. Nothing here knows of tasks or of torch."""
