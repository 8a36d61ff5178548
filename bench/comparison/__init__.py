"""fastsgd against other libraries."""
