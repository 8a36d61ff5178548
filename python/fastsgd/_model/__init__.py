"""The objective of a linear model, its data-dependent defaults, prediction, and the state of a stream."""
