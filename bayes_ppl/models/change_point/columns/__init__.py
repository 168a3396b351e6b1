"""Changes that several columns make together."""
