"""The objects that fits return, with their file format and their figures."""
