"""fastsgd with other libraries, the host process and the documentation."""
