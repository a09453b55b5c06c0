"""From a problem to a `Model`: the search for "auto", the fit, refits and the model file."""
