"""Special functions, roots, quadrature and mixture compression. Nothing here knows a model."""
