"""Changes weighed against what imitates them: a trend, serial correlation, outliers and overdispersion."""
