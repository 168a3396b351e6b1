"""When an A/B test that is watched as it runs may stop."""
