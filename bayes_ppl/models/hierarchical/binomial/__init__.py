"""Success rates, pooled through a Beta population."""
