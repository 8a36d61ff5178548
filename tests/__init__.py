"""The test suite. Each directory of tests has a pytest marker of the same name."""
