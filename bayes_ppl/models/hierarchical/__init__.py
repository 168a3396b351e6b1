"""Groups that are partly pooled through a common population."""
