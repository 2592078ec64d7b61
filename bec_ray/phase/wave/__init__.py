"""The wave fit: the whole complex field from one image, by phase retrieval in the trap's modes."""
